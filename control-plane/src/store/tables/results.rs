//! The outcomes of operations' targets. Rows are only ever added.

use std::ops::Range;

use stackfleet_domain::ids::{AccountId, OperationKey, Region, Time, UnitId};
use stackfleet_domain::instance::{GateResult, ResultStatus};
use stackfleet_domain::rollout::Position;

use stackfleet_template::ResourceChange;

use crate::store::engine::column::{Json, Row, ToCell};
use crate::store::engine::schema::Table;
use crate::store::engine::sql::{Sql, insert_rows, query};
use crate::store::{Result, Transaction};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetResult {
    pub position: Position,
    pub account: AccountId,
    pub region: Region,
    pub status: ResultStatus,
    pub reason: String,
    /// The result's place in the order of recording. This field and those below are zero or empty until an outcome.
    pub sequence: u32,
    pub attempts: u32,
    pub worker: String,
    pub gate: Option<GateResult>,
    pub ended_at: Option<Time>,
    /// The resource changes that a preview found.
    pub changes: Vec<ResourceChange>,
    /// The account's OU. It is not stored with the result: lists add it.
    pub unit: Option<UnitId>,
}

const COLUMNS: &str = "position, account, region, status, reason, sequence, attempts, worker, gate, ended_at, changes";

fn select(operation: OperationKey, status: Option<ResultStatus>) -> Sql {
    query(&[Table::Result], "SELECT")
        .push(COLUMNS)
        .push("FROM result WHERE operation = ?")
        .bind(operation)
        .push_some("AND status = ?", status)
}

fn read(row: &mut Row) -> Result<TargetResult> {
    Ok(TargetResult {
        position: row.take()?,
        account: row.take()?,
        region: row.take()?,
        status: row.take()?,
        reason: row.take()?,
        sequence: row.take()?,
        attempts: row.take()?,
        worker: row.take()?,
        gate: row.take_json()?,
        ended_at: row.take()?,
        changes: row.take()?,
        unit: None,
    })
}

pub async fn insert(tx: &mut Transaction, results: &[(OperationKey, TargetResult)]) -> Result<()> {
    let row = |(operation, result): &(OperationKey, TargetResult)| {
        let TargetResult {
            position,
            account,
            region,
            status,
            reason,
            sequence,
            attempts,
            worker,
            gate,
            ended_at,
            changes,
            ..
        } = result;
        [
            operation.cell(),
            position.cell(),
            account.cell(),
            region.cell(),
            status.cell(),
            reason.cell(),
            sequence.cell(),
            attempts.cell(),
            worker.cell(),
            gate.as_ref().map(Json).cell(),
            ended_at.cell(),
            changes.cell(),
        ]
    };
    let columns = ["operation"].into_iter().chain(COLUMNS.split(", "));
    insert_rows(Table::Result, columns, results.iter().map(row)).execute(tx).await
}

pub async fn at(
    tx: &mut Transaction,
    operation: OperationKey,
    positions: Range<Position>,
) -> Result<Vec<TargetResult>> {
    let select = select(operation, None).push("AND position >= ? AND position < ?");
    select.bind(positions.start).bind(positions.end).rows(tx, read).await
}

/// In order of position.
pub async fn with_status(
    tx: &mut Transaction,
    operation: OperationKey,
    status: ResultStatus,
    from: Position,
    most: usize,
) -> Result<Vec<TargetResult>> {
    let select = query(&[Table::Result], "SELECT").push(COLUMNS).push("FROM result");
    let select = match status {
        ResultStatus::Succeeded => select.push("WHERE"),
        // The condition is spelled out, so that the index can be used.
        _ => select.indexed_by("result_exceptions").push("WHERE status <> 'SUCCEEDED' AND"),
    };
    let select = select.push("operation = ? AND status = ? AND position >= ? ORDER BY position LIMIT ?");
    select.bind(operation).bind(status).bind(from).bind(most).rows(tx, read).await
}

pub async fn recorded_after(
    tx: &mut Transaction,
    operation: OperationKey,
    sequence: u32,
    status: Option<ResultStatus>,
    most: usize,
) -> Result<Vec<TargetResult>> {
    select(operation, status)
        .push("AND sequence > ? ORDER BY sequence LIMIT ?")
        .bind(sequence)
        .bind(most)
        .rows(tx, read)
        .await
}
