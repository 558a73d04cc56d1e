//! Workers' streams, and their signs of life.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stackfleet_domain::{Driver, Time};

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
    /// Each with the longest that one of its changing calls can take.
    pub drivers: BTreeMap<Driver, Duration>,
    pub slots: usize,
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum WorkerStatus {
    Ready,
    Draining,
    Disconnected,
}

pub struct Session {
    pub profile: Profile,
    pub status: WorkerStatus,
    pub connected_at: Time,
    pub tasks: u32,
}

pub struct Pulse {
    pub session: SessionId,
    pub heartbeats: i64,
    pub term: Duration,
}

pub async fn insert(
    tx: &mut Transaction,
    (id, stream): (SessionId, u32),
    profile: &Profile,
    term: Duration,
    now: Time,
) -> Result<()> {
    sql("INSERT INTO worker_session (id, stream, worker, name, drivers, slots, version, connected_at, term_ms,
             heartbeats, status)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 'READY')")
    .bind(id)
    .bind(stream)
    .bind(&profile.worker)
    .bind(&profile.name)
    .bind(Json(&profile.drivers))
    .bind(profile.slots)
    .bind(&profile.version)
    .bind(now)
    .bind(u32::try_from(term.as_millis()).unwrap_or(u32::MAX))
    .execute(tx)
    .await
}

pub async fn set_status(tx: &mut Transaction, id: SessionId, status: WorkerStatus) -> Result<()> {
    sql("UPDATE worker_session SET status = ? WHERE id = ?").bind(status).bind(id).execute(tx).await
}

pub async fn all(tx: &mut Transaction) -> Result<Vec<Session>> {
    let read = |row: &mut Row| {
        let profile = Profile {
            worker: row.take()?,
            name: row.take()?,
            drivers: row.take_json()?,
            slots: row.take()?,
            version: row.take()?,
        };
        Ok(Session { profile, status: row.take()?, connected_at: row.take()?, tasks: row.take()? })
    };
    sql("SELECT worker, name, drivers, slots, version, status, connected_at, COALESCE(tasks, 0) FROM worker_session
         LEFT JOIN (SELECT session, COUNT(*) AS tasks FROM lease GROUP BY session) AS held ON session = id
         ORDER BY name, connected_at")
    .rows(tx, read)
    .await
}

pub async fn stream_of(tx: &mut Transaction, worker: &str) -> Result<Option<u32>> {
    sql("SELECT stream FROM worker_session WHERE worker = ?").bind(worker).optional(tx, Row::take).await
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

pub async fn beat(tx: &mut Transaction, ids: impl IntoIterator<Item = SessionId>) -> Result<()> {
    sql("UPDATE worker_session SET heartbeats = heartbeats + 1 WHERE id IN ?").list(ids).execute(tx).await
}

pub async fn pulses(tx: &mut Transaction) -> Result<Vec<Pulse>> {
    let read = |row: &mut Row| {
        Ok(Pulse {
            session: row.take()?,
            heartbeats: row.take()?,
            term: Duration::from_millis(row.take::<u32>()?.into()),
        })
    };
    sql("SELECT id, heartbeats, term_ms FROM worker_session").rows(tx, read).await
}

/// For each of these sessions that holds leases, the longest call that one of its tasks may be in.
pub async fn longest_calls(
    tx: &mut Transaction,
    ids: impl IntoIterator<Item = SessionId>,
) -> Result<BTreeMap<SessionId, Duration>> {
    let select = sql("SELECT DISTINCT session, rollout.driver, drivers
                      FROM lease JOIN rollout ON rollout.id = operation JOIN worker_session ON worker_session.id = session
                      WHERE session IN ?");
    let read = |row: &mut Row| Ok((row.take()?, row.take::<Driver>()?, row.take_json::<BTreeMap<Driver, Duration>>()?));
    let mut longest = BTreeMap::<_, Duration>::new();
    for (session, driver, timeouts) in select.list(ids).rows(tx, read).await? {
        let so_far = longest.entry(session).or_default();
        *so_far = timeouts.get(&driver).copied().unwrap_or_default().max(*so_far);
    }
    Ok(longest)
}

/// The drivers that some worker serves, on any replica.
pub async fn served_drivers(tx: &mut Transaction) -> Result<BTreeSet<Driver>> {
    let lists = sql("SELECT DISTINCT drivers FROM worker_session WHERE status = 'READY'")
        .rows(tx, Row::take_json::<BTreeMap<Driver, Duration>>)
        .await?;
    Ok(lists.into_iter().flat_map(BTreeMap::into_keys).collect())
}
