//! What clouds say about stacks while they work. Rows are only ever added.

use stackfleet_domain::{AccountId, OperationKey, Region, StackResource, Time};

use super::column::{Json, Row, ToCell};
use super::leases::LeaseId;
use super::sql::sql;
use super::{Result, Transaction};

pub struct StackEvent {
    /// Rises in the order of commits, because writes are serial.
    pub id: i64,
    pub account: AccountId,
    pub region: Region,
    pub resource: StackResource,
    pub heard_at: Time,
}

/// Those of leases that have ended are dropped.
pub async fn insert(tx: &mut Transaction, events: &[(LeaseId, StackResource)], now: Time) -> Result<()> {
    let rows =
        events.iter().enumerate().map(|(place, (lease, resource))| [lease.cell(), place.cell(), Json(resource).cell()]);
    sql("INSERT INTO stack_event (operation, region, account, resource, heard_at)
         SELECT operation, region, account, batch.resource, ? FROM ? CROSS JOIN lease")
    .bind(now)
    .batch(["id", "place", "resource"], rows)
    .join_by_id("lease")
    .push("ORDER BY batch.place")
    .execute(tx)
    .await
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
    let select = sql(
        "SELECT id, account, region, resource, heard_at FROM stack_event WHERE operation = ? AND id > ? ORDER BY id LIMIT ?",
    );
    select.bind(operation).bind(id).bind(most).rows(tx, read).await
}
