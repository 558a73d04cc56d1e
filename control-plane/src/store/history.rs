//! Prunes old events and operations, a chunk at a time.

use stackfleet_domain::{OperationKey, Time};

use super::column::Row;
use super::sql::sql;
use super::{Result, Transaction};

const ROWS: usize = 5_000;

/// Removes one chunk of what ended before `cutoff`. Returns false if there was nothing.
pub async fn prune(tx: &mut Transaction, cutoff: Time) -> Result<bool> {
    // Events go first, because they refer to operations and their results.
    let oldest = sql("SELECT id, happened_at FROM event ORDER BY id LIMIT ?").bind(ROWS);
    let oldest: Vec<(i64, Time)> = oldest.rows(tx, |row| Ok((row.take()?, row.take()?))).await?;
    if let Some((last, _)) = oldest.iter().take_while(|(_, at)| *at < cutoff).last() {
        sql("DELETE FROM event WHERE id <= ?").bind(last).execute(tx).await?;
        sql("UPDATE installation SET last_pruned_event = ?").bind(last).execute(tx).await?;
        return Ok(true);
    }
    // A queued operation may still have to read how another ended while it waited.
    let waiting = sql("SELECT MIN(created_at) FROM operation WHERE status = 'QUEUED'");
    let cutoff = waiting.one(tx, Row::take::<Option<Time>>).await?.map_or(cutoff, |since| since.min(cutoff));
    let old = sql("SELECT id FROM operation WHERE ended_at < ?
         AND EXISTS (SELECT 1 FROM operation AS later WHERE later.set_id = operation.set_id AND later.id > operation.id)
         ORDER BY ended_at LIMIT 1");
    let Some(key) = old.bind(cutoff).optional(tx, Row::take).await? else { return Ok(false) };
    prune_operation(tx, key).await.map(|()| true)
}

async fn prune_operation(tx: &mut Transaction, key: OperationKey) -> Result<()> {
    // From now on it reads as having no targets, and not as having some that never ended.
    sql("UPDATE operation SET final_rollout = NULL WHERE id = ?").bind(key).execute(tx).await?;
    for (table, column) in [("result", "position"), ("stack_event", "id"), ("target_chunk", "first_position")] {
        let next =
            sql("SELECT").push(column).push("FROM").push(table).push("WHERE operation = ? ORDER BY").push(column);
        let bound: Option<i64> = next.push("LIMIT 1 OFFSET ?").bind(key).bind(ROWS).optional(tx, Row::take).await?;
        let delete = sql("DELETE FROM").push(table).push("WHERE operation = ? AND").push(column).push("< ?");
        delete.bind(key).bind(bound.unwrap_or(i64::MAX)).execute(tx).await?;
        if bound.is_some() {
            return Ok(());
        }
    }
    for table in ["operation_request", "operation_plan"] {
        sql("DELETE FROM").push(table).push("WHERE operation = ?").bind(key).execute(tx).await?;
    }
    sql("DELETE FROM operation WHERE id = ?").bind(key).execute(tx).await
}
