//! What clouds say about stacks while they work. Rows are only ever added.

use stackfleet_domain::ids::{AccountId, OperationKey, Region, Time};
use stackfleet_domain::instance::StackResource;

use super::leases::LeaseId;
use crate::store::engine::column::{Json, Row, ToCell};
use crate::store::engine::schema::Table;
use crate::store::engine::sql::{insert_rows, query};
use crate::store::{Result, Transaction};

pub struct StackEvent {
    /// Rises in the order of commits, because writes are serial.
    pub id: i64,
    pub account: AccountId,
    pub region: Region,
    pub resource: StackResource,
    pub heard_at: Time,
}

/// Stores stack events, dropping those whose leases have ended.
pub async fn insert(tx: &mut Transaction, events: &[(LeaseId, StackResource)], now: Time) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let targets = super::leases::targets(tx, events.iter().map(|(lease, _)| *lease)).await?;
    let row = |(lease, resource): &(LeaseId, StackResource)| {
        let target = targets.get(lease)?;
        Some([lease.operation().cell(), target.region.cell(), target.account.cell(), Json(resource).cell()])
    };
    let columns = ["operation", "region", "account", "resource"];
    insert_rows(Table::StackEvent, columns, events.iter().filter_map(row)).with("heard_at", now).execute(tx).await
}

pub async fn after(tx: &mut Transaction, operation: OperationKey, id: i64, most: usize) -> Result<Vec<StackEvent>> {
    let read = |row: &mut Row| {
        Ok(StackEvent {
            id: row.take()?,
            account: row.take()?,
            region: row.take()?,
            resource: row.take_json()?,
            heard_at: row.take()?,
        })
    };
    let select = query(
        &[Table::StackEvent],
        "SELECT id, account, region, resource, heard_at FROM stack_event WHERE operation = ? AND id > ? ORDER BY id LIMIT ?",
    );
    select.bind(operation).bind(id).bind(most).rows(tx, read).await
}
