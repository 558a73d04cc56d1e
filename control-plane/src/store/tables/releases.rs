//! A set's releases. They follow from its operations, and from what is kept of those that retention has removed.

use std::cmp::Reverse;

use stackfleet_domain::ids::{OperationKey, Revision, SetKey};
use stackfleet_domain::operation::{Action, OperationStatus, StartedOperation};
use stackfleet_domain::rollout::Rollout;
use stackfleet_domain::set::{ReleaseQuery, ReleaseStep, Releases};

use super::operations;
use crate::store::engine::column::{Json, Row, Sealed};
use crate::store::engine::schema::Table;
use crate::store::engine::sql::{Sql, change, query};
use crate::store::{Result, Transaction};

/// The newest step is usually enough. Each further page is twice as large, up to this.
const LARGEST_PAGE: usize = 256;

/// An operation, with what it did for a release if it did anything.
type Entry = (OperationKey, Option<ReleaseStep>);

/// Reads the releases from the newest back, as far as `wanted` needs. `latest` is the set's revision.
pub async fn load(tx: &mut Transaction, set: SetKey, latest: Revision, wanted: ReleaseQuery) -> Result<Releases> {
    let (mut steps, mut before, mut size) = (Vec::new(), OperationKey(i64::MAX), 1);
    loop {
        let page = page(tx, set, before, size).await?;
        let resume = page.last().filter(|_| page.len() == size).map(|(key, _)| *key);
        steps.extend(page.into_iter().filter_map(|(_, step)| step));
        let releases = Releases::of(&steps, resume.is_none(), latest);
        match resume.filter(|_| !releases.can_answer(wanted)) {
            Some(key) => (before, size) = (key, LARGEST_PAGE.min(2 * size)),
            None => return Ok(releases),
        }
    }
}

/// Newest first. Retention goes by when operations ended, so one that is kept can be older than one that is not.
async fn page(tx: &mut Transaction, set: SetKey, before: OperationKey, size: usize) -> Result<Vec<Entry>> {
    let live = select().push("AND set_id = ? AND id < ? ORDER BY id DESC LIMIT ?").bind(set).bind(before).bind(size);
    let mut entries = Vec::new();
    for found in live.rows(tx, read).await? {
        entries.push((found.key, step_of(tx, &found).await?));
    }
    let kept = query(
        &[Table::ReleaseStep],
        "SELECT operation, step FROM release_step WHERE set_id = ? AND operation < ? ORDER BY operation DESC LIMIT ?",
    );
    let kept = kept.bind(set).bind(before).bind(size);
    entries.extend(kept.rows(tx, |row| Ok((row.take()?, row.take_sealed_json()?))).await?);
    entries.sort_by_key(|(key, step)| (Reverse(*key), step.is_none()));
    entries.dedup_by_key(|(key, _)| *key);
    entries.truncate(size);
    Ok(entries)
}

/// Keeps what an operation did for a release. Retention calls it before it removes anything of that operation.
pub(super) async fn keep(tx: &mut Transaction, key: OperationKey) -> Result<()> {
    let Some(found) = select().push("AND id = ?").bind(key).optional(tx, read).await? else { return Ok(()) };
    let Some(step) = step_of(tx, &found).await? else { return Ok(()) };
    let insert = change(Table::ReleaseStep, "INSERT INTO release_step (operation, set_id, step) VALUES (?, ?, ?)");
    insert.bind(key).bind(found.set).bind(Sealed(Json(&step))).execute(tx).await
}

/// An operation that may have rolled a release out.
struct Found {
    key: OperationKey,
    set: SetKey,
    status: OperationStatus,
    is_release: Option<bool>,
    made_revision: bool,
    /// `None` once retention has begun to remove the operation.
    rollout: Option<Rollout>,
}

/// A revision is stamped with the start of the operation that makes it.
fn select() -> Sql {
    query(
        &[Table::Operation, Table::Rollout, Table::Revision],
        "SELECT id, set_id, status, is_release,
             (SELECT COUNT(*) FROM revision AS made WHERE made.set_id = operation.set_id
                 AND made.number = operation.revision AND made.created_at = operation.started_at),
             COALESCE(final_rollout, (SELECT state FROM rollout WHERE rollout.id = operation.id))
         FROM operation
         WHERE started_at IS NOT NULL AND COALESCE(is_release, 1) = 1 AND is_automatic = 0",
    )
    .except("action", &Action::READ_ONLY)
}

fn read(row: &mut Row) -> Result<Found> {
    Ok(Found {
        key: row.take()?,
        set: row.take()?,
        status: row.take()?,
        is_release: row.take()?,
        made_revision: row.take()?,
        rollout: row.take_json()?,
    })
}

async fn step_of(tx: &mut Transaction, found: &Found) -> Result<Option<ReleaseStep>> {
    let Found { key, status, is_release, made_revision, rollout: Some(ref rollout), .. } = *found else {
        return Ok(None);
    };
    let (request, execution) = (&operations::request(tx, key).await?, &operations::execution(tx, key).await?);
    Ok(StartedOperation { key, request, execution, rollout, status, made_revision, is_release }.release_step())
}
