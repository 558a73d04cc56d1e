//! Finds what an operation has to wait for.
//!
//! It notes only the newest such operation. When that one ends it looks again, so a long queue
//! costs nothing while it waits.

use stackfleet_domain::{Footprint, MAX_RUNNING_PER_SET, OperationKey};

use crate::store::queue::{self, Among, NO_ROOM};
use crate::store::sets::StoredSet;
use crate::store::{Result, Transaction, rollouts};

/// For an operation that is not stored yet, and so comes after all that are.
pub(crate) const NEWEST: OperationKey = OperationKey(i64::MAX);

/// How many footprints to read at a time. The first is usually enough. Past the last it simply
/// waits for the next in line, which is always safe.
const PAGES: [usize; 3] = [1, 32, 512];

pub(crate) async fn blocker(
    tx: &mut Transaction,
    stored: &StoredSet,
    key: OperationKey,
    footprint: &Footprint,
) -> Result<Option<OperationKey>> {
    let running = rollouts::of_set(tx, stored.key).await?;
    let mut blocker = if stored.set.settings.managed_execution {
        // The organization may have changed since a later one was let past.
        let later: Vec<_> = running.iter().copied().filter(|other| *other > key).collect();
        let overtaker =
            queue::near(tx, &later, footprint).await?.into_iter().find(|(_, other)| footprint.conflicts_with(other));
        newest(tx, Among::Set(stored.key), key, footprint, Footprint::conflicts_with)
            .await?
            .or(overtaker.map(|(key, _)| key))
    } else {
        queue::last_unfinished(tx, stored.key, Some(key)).await?.map(|(key, _)| key)
    };
    if blocker.is_none() && footprint.is_automatic() {
        blocker = newest(tx, Among::Automatic, key, footprint, Footprint::comes_after).await?;
    }
    Ok(blocker.or((running.len() >= MAX_RUNNING_PER_SET).then_some(NO_ROOM)))
}

async fn newest(
    tx: &mut Transaction,
    among: Among,
    mut before: OperationKey,
    footprint: &Footprint,
    must_wait: fn(&Footprint, &Footprint) -> bool,
) -> Result<Option<OperationKey>> {
    for size in PAGES {
        let page = queue::earlier(tx, among, footprint, before, size).await?;
        if let Some((key, _)) = page.iter().find(|(_, earlier)| must_wait(footprint, earlier)) {
            return Ok(Some(*key));
        }
        match page.last() {
            Some((key, _)) if page.len() == size => before = *key,
            _ => return Ok(None),
        }
    }
    Ok(Some(before))
}
