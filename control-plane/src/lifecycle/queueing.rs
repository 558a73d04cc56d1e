//! Queues operations, and finds what each has to wait for.
//!
//! A waiting operation records only the newest one in its way, and is looked at again when that one ends. So a long
//! queue costs nothing while it waits.

use stackfleet_domain::ids::{OperationId, OperationKey, Stamp};
use stackfleet_domain::operation::{ConflictScope, MAX_RUNNING_PER_SET, Request};

use crate::store::operations::{self, NewOperation};
use crate::store::queue::{self, Among, NO_ROOM};
use crate::store::sets::StoredSet;
use crate::store::{Result, Transaction, rollouts};

/// Stands in for the key of an operation that is not stored yet, and so comes after all that are.
pub(crate) const NEWEST: OperationKey = OperationKey(i64::MAX);

/// How many conflict scopes each successive query reads. The first page is usually enough. After the last page, the
/// operation waits for the oldest one that was read, which is always safe.
const PAGES: [usize; 3] = [1, 32, 512];

/// The operation that `key` must wait for, `NO_ROOM` if its set runs too many already, or `None` if it may start.
pub(crate) async fn blocker(
    tx: &mut Transaction,
    stored: &StoredSet,
    key: OperationKey,
    scope: &ConflictScope,
) -> Result<Option<OperationKey>> {
    let running = rollouts::of_set(tx, stored.key).await?;
    let mut blocker = if !ConflictScope::is_always_in_conflict(&stored.set.settings) {
        // A later operation that was allowed to overtake may conflict now, if the organization has changed.
        let later: Vec<_> = running.iter().copied().filter(|other| *other > key).collect();
        let overtaker =
            queue::near(tx, &later, scope).await?.into_iter().find(|(_, other)| scope.conflicts_with(other));
        newest(tx, Among::Set(stored.key), key, scope, ConflictScope::conflicts_with)
            .await?
            .or(overtaker.map(|(key, _)| key))
    } else {
        queue::last_unfinished(tx, stored.key, Some(key)).await?.map(|(key, _)| key)
    };
    if blocker.is_none() && scope.is_automatic() {
        blocker = newest(tx, Among::Automatic, key, scope, ConflictScope::comes_after).await?;
    }
    Ok(blocker.or((running.len() >= MAX_RUNNING_PER_SET).then_some(NO_ROOM)))
}

async fn newest(
    tx: &mut Transaction,
    among: Among,
    mut before: OperationKey,
    scope: &ConflictScope,
    must_wait: fn(&ConflictScope, &ConflictScope) -> bool,
) -> Result<Option<OperationKey>> {
    for size in PAGES {
        let page = queue::earlier(tx, among, scope, before, size).await?;
        if let Some((key, _)) = page.iter().find(|(_, earlier)| must_wait(scope, earlier)) {
            return Ok(Some(*key));
        }
        match page.last() {
            Some((key, _)) if page.len() == size => before = *key,
            _ => return Ok(None),
        }
    }
    Ok(Some(before))
}

/// Queues a request of the control plane's own. The scheduler finds out what it must wait for.
pub(crate) async fn queue_own(
    tx: &mut Transaction,
    stored: &StoredSet,
    request: &Request,
    traceparent: &str,
    stamp: Stamp<'_>,
) -> Result<OperationId> {
    let id = &OperationId::generated(uuid::Uuid::new_v4());
    let (action, scope) = (request.action(false), &request.conflict_scope(&stored.set, None));
    let new = NewOperation { set: stored.key, id, action, request, expected: None, traceparent, scope, blocker: None };
    operations::insert(tx, new, stamp).await.map(|_| id.clone())
}
