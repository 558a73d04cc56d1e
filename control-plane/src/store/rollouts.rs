//! The part of a running operation that changes with every step.

use stackfleet_domain::{Driver, Need, OperationKey, Rollout, SetKey, Time};

use super::column::{Json, Row, ToCell};
use super::sql::{Sql, sql};
use super::{Result, Transaction};

const SCHEDULER: &str = "scheduler";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Running {
    pub key: OperationKey,
    /// Absent if its tasks need no worker.
    pub driver: Option<Driver>,
    /// When it last got a slot. Of two with as many in flight, the one that waited longer goes first.
    pub served_at: Time,
    pub leases_issued: u32,
    pub rollout: Rollout,
}

impl Running {
    /// Whether the scheduler can move it on without a worker.
    pub fn has_chores(&self) -> bool {
        self.ready_for() == Some(SCHEDULER)
    }

    fn ready_for(&self) -> Option<&'static str> {
        match (self.rollout.need(), self.driver) {
            (Need::Outcomes | Need::Release, _) => None,
            (Need::FreeSlots, Some(driver)) => Some(driver.into()),
            _ => Some(SCHEDULER),
        }
    }
}

fn select() -> Sql {
    sql("SELECT id, driver, served_at, leases_issued, state FROM rollout")
}

fn read(row: &mut Row) -> Result<Running> {
    let key = row.take()?;
    Ok(Running {
        key,
        driver: row.take()?,
        served_at: row.take()?,
        leases_issued: row.take()?,
        rollout: row.take_json().map_err(|error| error.of(key))?,
    })
}

pub async fn by_keys(tx: &mut Transaction, keys: &[OperationKey]) -> Result<Vec<Running>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    select().push("WHERE id IN ?").list(keys).rows(tx, read).await
}

pub async fn all(tx: &mut Transaction) -> Result<Vec<Running>> {
    select().rows(tx, read).await
}

pub async fn of_set(tx: &mut Transaction, set: SetKey) -> Result<Vec<OperationKey>> {
    sql("SELECT id FROM rollout WHERE set_id = ?").bind(set).column(tx).await
}

/// Those with room for workers of these drivers, the neediest first.
pub async fn wanting_slots(
    tx: &mut Transaction,
    drivers: &[Driver],
    parked: &[OperationKey],
    most: usize,
) -> Result<Vec<Running>> {
    let ready = select().push("WHERE ready_for IN ?").list(drivers).except("id", parked);
    ready.push("ORDER BY in_flight, served_at LIMIT ?").bind(most).rows(tx, read).await
}

pub async fn with_chores(
    tx: &mut Transaction,
    now: Time,
    parked: &[OperationKey],
    most: usize,
) -> Result<Vec<Running>> {
    let ready = select().push("WHERE (ready_for = ? OR alarm_at <= ?)").bind(SCHEDULER).bind(now).except("id", parked);
    ready.push("ORDER BY served_at LIMIT ?").bind(most).rows(tx, read).await
}

pub async fn insert(tx: &mut Transaction, set: SetKey, running: &Running) -> Result<()> {
    sql("INSERT INTO rollout (id, set_id, driver, ready_for, in_flight, served_at, leases_issued, state)
         VALUES (?, ?, ?, ?, 0, ?, 0, ?)")
    .bind(running.key)
    .bind(set)
    .bind(running.driver)
    .bind(running.ready_for())
    .bind(running.served_at)
    .bind(Json(&running.rollout))
    .execute(tx)
    .await
}

pub async fn update(tx: &mut Transaction, rollouts: impl IntoIterator<Item = &Running>) -> Result<()> {
    let row = |running: &Running| {
        let Running { key, served_at, leases_issued, rollout, .. } = running;
        [
            key.cell(),
            running.ready_for().cell(),
            rollout.in_flight().cell(),
            served_at.cell(),
            leases_issued.cell(),
            Json(rollout).cell(),
            rollout.alarm().cell(),
        ]
    };
    sql("UPDATE rollout SET ready_for = batch.ready_for, in_flight = batch.in_flight, served_at = batch.served_at,
             leases_issued = batch.leases_issued, state = batch.state, alarm_at = batch.alarm_at
         FROM ?")
    .batch(
        ["id", "ready_for", "in_flight", "served_at", "leases_issued", "state", "alarm_at"],
        rollouts.into_iter().map(row),
    )
    .join_by_id("rollout")
    .execute(tx)
    .await
}

/// The driver whose workers the operation needs, if it is running and needs any.
pub async fn driver(tx: &mut Transaction, key: OperationKey) -> Result<Option<Driver>> {
    Ok(sql("SELECT driver FROM rollout WHERE id = ?").bind(key).optional(tx, Row::take).await?.flatten())
}
