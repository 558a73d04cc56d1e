//! Workers' streams, and their signs of life.

use std::collections::BTreeSet;
use std::time::Duration;

use stackfleet_domain::Driver;

use super::column::{Json, Row};
use super::sql::sql;
use super::{Result, Transaction};

/// Names one stream. A worker that reconnects gets a new one, which shuts the old stream out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub i64);

/// Who a worker says it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    pub worker: String,
    pub name: String,
    pub drivers: BTreeSet<Driver>,
    pub slots: usize,
}

pub struct Pulse {
    pub session: SessionId,
    pub heartbeats: i64,
    pub allowed_silence: Duration,
}

pub async fn insert(tx: &mut Transaction, id: SessionId, profile: &Profile, allowed_silence: Duration) -> Result<()> {
    sql("INSERT INTO worker_session (id, worker, name, drivers, slots, heartbeats, allowed_silence_ms)
         VALUES (?, ?, ?, ?, ?, 0, ?)")
    .bind(id)
    .bind(&profile.worker)
    .bind(&profile.name)
    .bind(Json(&profile.drivers))
    .bind(profile.slots)
    .bind(u32::try_from(allowed_silence.as_millis()).unwrap_or(u32::MAX))
    .execute(tx)
    .await
}

pub async fn remove_worker(tx: &mut Transaction, worker: &str) -> Result<Option<SessionId>> {
    sql("DELETE FROM worker_session WHERE worker = ? RETURNING id").bind(worker).optional(tx, Row::take).await
}

/// Returns the names of their workers.
pub async fn remove(tx: &mut Transaction, ids: &[SessionId]) -> Result<Vec<String>> {
    sql("DELETE FROM worker_session WHERE id IN ? RETURNING name").list(ids).column(tx).await
}

pub async fn existing(tx: &mut Transaction, ids: impl IntoIterator<Item = SessionId>) -> Result<Vec<SessionId>> {
    sql("SELECT id FROM worker_session WHERE id IN ?").list(ids).column(tx).await
}

/// Returns those that still exist.
pub async fn beat(tx: &mut Transaction, ids: impl IntoIterator<Item = SessionId>) -> Result<Vec<SessionId>> {
    sql("UPDATE worker_session SET heartbeats = heartbeats + 1 WHERE id IN ? RETURNING id").list(ids).column(tx).await
}

pub async fn pulses(tx: &mut Transaction) -> Result<Vec<Pulse>> {
    let read = |row: &mut Row| {
        Ok(Pulse {
            session: row.take()?,
            heartbeats: row.take()?,
            allowed_silence: Duration::from_millis(row.take::<u32>()?.into()),
        })
    };
    sql("SELECT id, heartbeats, allowed_silence_ms FROM worker_session").rows(tx, read).await
}

/// The drivers that some worker serves, on any replica.
pub async fn served_drivers(tx: &mut Transaction) -> Result<BTreeSet<Driver>> {
    let lists = sql("SELECT DISTINCT drivers FROM worker_session").rows(tx, Row::take_json::<Vec<Driver>>).await?;
    Ok(lists.into_iter().flatten().collect())
}
