//! Operations, with the requests that made them and the plans that they follow.

use std::collections::BTreeMap;

use stackfleet_domain::{
    Action, Definition, OperationId, OperationKey, OperationStatus, Plan, Preferences, Request, Revision, Rollout,
    Selection, SetKey, Start, Time,
};

use super::column::{Json, Row};
use super::sql::{Sql, sql};
use super::{Result, Transaction};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    pub key: OperationKey,
    pub set: SetKey,
    pub id: OperationId,
    pub action: Action,
    pub status: OperationStatus,
    pub reason: String,
    pub blocked_by: Option<OperationId>,
    pub preferences: Preferences,
    pub revision: Option<Revision>,
    /// Absent if it never started.
    pub rollout: Option<Rollout>,
    pub traceparent: String,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
}

pub struct NewOperation<'a> {
    pub set: SetKey,
    pub id: &'a OperationId,
    pub action: Action,
    pub request: &'a Request,
    pub expected_definition: Option<&'a Definition>,
    pub traceparent: &'a str,
}

fn select() -> Sql {
    sql("SELECT id, set_id, public_id, action, status, reason,
            (SELECT public_id FROM operation AS blocker WHERE blocker.id = operation.blocked_by),
            preferences, revision,
            COALESCE(final_rollout, (SELECT state FROM rollout WHERE rollout.id = operation.id)),
            traceparent, created_at, started_at, ended_at
         FROM operation")
}

fn read(row: &mut Row) -> Result<Operation> {
    Ok(Operation {
        key: row.take()?,
        set: row.take()?,
        id: row.take()?,
        action: row.take()?,
        status: row.take()?,
        reason: row.take()?,
        blocked_by: row.take()?,
        preferences: row.take_json()?,
        revision: row.take()?,
        rollout: row.take_json()?,
        traceparent: row.take()?,
        created_at: row.take()?,
        started_at: row.take()?,
        ended_at: row.take()?,
    })
}

pub async fn get(tx: &mut Transaction, key: OperationKey) -> Result<Operation> {
    select().push("WHERE id = ?").bind(key).one(tx, read).await
}

pub async fn by_keys(tx: &mut Transaction, keys: impl IntoIterator<Item = OperationKey>) -> Result<Vec<Operation>> {
    select().push("WHERE id IN ?").list(keys).rows(tx, read).await
}

pub async fn find(tx: &mut Transaction, set: SetKey, id: &OperationId) -> Result<Option<Operation>> {
    select().push("WHERE set_id = ? AND public_id = ?").bind(set).bind(id).optional(tx, read).await
}

/// Newest first.
pub async fn page(
    tx: &mut Transaction,
    set: SetKey,
    before: Option<OperationKey>,
    most: usize,
) -> Result<Vec<Operation>> {
    let older = select().push("WHERE set_id = ?").bind(set).push_some("AND id < ?", before);
    older.push("ORDER BY id DESC LIMIT ?").bind(most).rows(tx, read).await
}

pub async fn public_ids(
    tx: &mut Transaction,
    keys: impl IntoIterator<Item = OperationKey>,
) -> Result<BTreeMap<OperationKey, OperationId>> {
    let select = sql("SELECT id, public_id FROM operation WHERE id IN ?").list(keys);
    Ok(select.rows(tx, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
}

/// The set's newest operation that has not ended, of those before `before`.
pub async fn last_unfinished(
    tx: &mut Transaction,
    set: SetKey,
    before: Option<OperationKey>,
) -> Result<Option<(OperationKey, OperationId)>> {
    (sql("SELECT id, public_id FROM operation WHERE set_id = ? AND ended_at IS NULL").bind(set))
        .push_some("AND id < ?", before)
        .push("ORDER BY id DESC LIMIT 1")
        .optional(tx, |row| Ok((row.take()?, row.take()?)))
        .await
}

pub async fn count_unfinished(tx: &mut Transaction, set: SetKey) -> Result<usize> {
    sql("SELECT COUNT(*) FROM operation WHERE set_id = ? AND ended_at IS NULL").bind(set).one(tx, Row::take).await
}

/// The definition that the set will have once its queue has run, if anything queued changes it.
pub async fn expected_definition(tx: &mut Transaction, set: SetKey) -> Result<Option<Definition>> {
    sql("SELECT expected_definition FROM operation
         WHERE set_id = ? AND status = 'QUEUED' AND expected_definition IS NOT NULL ORDER BY id DESC LIMIT 1")
    .bind(set)
    .optional(tx, Row::take_json)
    .await
}

/// Queued operations that nothing is known to block, oldest first.
pub async fn unblocked(tx: &mut Transaction, most: usize) -> Result<Vec<OperationKey>> {
    sql("SELECT id FROM operation WHERE status = 'QUEUED' AND blocked_by IS NULL ORDER BY id LIMIT ?")
        .bind(most)
        .column(tx)
        .await
}

pub async fn insert(tx: &mut Transaction, new: NewOperation<'_>, now: Time) -> Result<OperationKey> {
    let key = sql("INSERT INTO operation (set_id, public_id, action, status, reason, preferences, expected_definition,
                       traceparent, created_at)
                   VALUES (?, ?, ?, 'QUEUED', '', ?, ?, ?, ?) RETURNING id")
    .bind(new.set)
    .bind(new.id)
    .bind(new.action)
    .bind(Json(&new.request.preferences))
    .bind(new.expected_definition.map(Json))
    .bind(new.traceparent)
    .bind(now)
    .one(tx, Row::take)
    .await?;
    sql("INSERT INTO operation_request (operation, request) VALUES (?, ?)")
        .bind(key)
        .bind(Json(new.request))
        .execute(tx)
        .await?;
    Ok(key)
}

pub async fn request(tx: &mut Transaction, key: OperationKey) -> Result<Request> {
    sql("SELECT request FROM operation_request WHERE operation = ?").bind(key).one(tx, Row::take_json).await
}

pub async fn plan(tx: &mut Transaction, key: OperationKey) -> Result<Plan> {
    sql("SELECT plan FROM operation_plan WHERE operation = ?").bind(key).one(tx, Row::take_json).await
}

pub async fn selection(tx: &mut Transaction, key: OperationKey) -> Result<Selection> {
    sql("SELECT selection FROM operation_plan WHERE operation = ?").bind(key).one(tx, Row::take_json).await
}

pub async fn block(tx: &mut Transaction, key: OperationKey, blocker: OperationKey) -> Result<()> {
    sql("UPDATE operation SET blocked_by = ? WHERE id = ?").bind(blocker).bind(key).execute(tx).await
}

pub async fn mark_running(tx: &mut Transaction, key: OperationKey, start: &Start, now: Time) -> Result<()> {
    let insert = sql("INSERT INTO operation_plan (operation, plan, selection) VALUES (?, ?, ?)");
    insert.bind(key).bind(Json(&start.plan)).bind(Json(&start.selection)).execute(tx).await?;
    sql("UPDATE operation SET status = 'RUNNING', preferences = ?, revision = ?, expected_definition = NULL, started_at = ?
         WHERE id = ?")
    .bind(Json(&start.preferences))
    .bind(start.plan.revision)
    .bind(now)
    .bind(key)
    .execute(tx)
    .await
}

pub async fn mark_stopping(tx: &mut Transaction, key: OperationKey) -> Result<()> {
    sql("UPDATE operation SET status = 'STOPPING' WHERE id = ?").bind(key).execute(tx).await
}

/// Also has the scheduler look again at the operations that this one blocked.
pub async fn end(
    tx: &mut Transaction,
    key: OperationKey,
    (status, reason): (OperationStatus, String),
    rollout: Option<&Rollout>,
    now: Time,
) -> Result<()> {
    sql("UPDATE operation SET status = ?, reason = ?, final_rollout = ?, ended_at = ?, blocked_by = NULL,
             expected_definition = NULL
         WHERE id = ?")
    .bind(status)
    .bind(reason)
    .bind(rollout.map(Json))
    .bind(now)
    .bind(key)
    .execute(tx)
    .await?;
    sql("DELETE FROM rollout WHERE id = ?").bind(key).execute(tx).await?;
    sql("UPDATE operation SET blocked_by = NULL WHERE status = 'QUEUED' AND blocked_by = ?").bind(key).execute(tx).await
}
