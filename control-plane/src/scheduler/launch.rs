//! Starts operations: at once when they are submitted to an idle set, or when their turn comes.

use stackfleet_domain::{OperationKey, OperationStatus, Rollout, Start, Time, resolve};

use super::context::Context;
use super::listing;
use crate::catalog::Catalog;
use crate::store::rollouts::{self, Running};
use crate::store::sets::{self, StoredSet};
use crate::store::{Result, Transaction, operations};

/// Stores the set as `start` has it, and lists the first targets.
pub(crate) async fn start(
    tx: &mut Transaction,
    catalog: &Catalog,
    key: OperationKey,
    (stored, start): (&StoredSet, Start),
    now: Time,
) -> Result<()> {
    sets::update(tx, stored, &start.set, now).await?;
    operations::mark_running(tx, key, &start, now).await?;
    let regions = start.selection.regions(&sets::population(tx, stored.key).await?);
    let mut rollout = Rollout::new(start.preferences, &regions);
    let context = Context::load(tx, catalog, key).await?;
    listing::advance(tx, &context, &start.selection, &mut rollout).await?;
    let driver = start.plan.needs_workers().then_some(start.set.driver);
    rollouts::insert(tx, stored.key, &Running { key, driver, served_at: now, leases_issued: 0, rollout }).await
}

/// Starts a queued operation, fails it, or notes what it has to wait for. Returns whether it ended.
pub(super) async fn reconsider(tx: &mut Transaction, catalog: &Catalog, key: OperationKey, now: Time) -> Result<bool> {
    let operation = operations::get(tx, key).await?;
    if let Some((blocker, _)) = operations::last_unfinished(tx, operation.set, Some(key)).await? {
        return operations::block(tx, key, blocker).await.map(|()| false);
    }
    let stored = sets::get(tx, operation.set).await?;
    let request = operations::request(tx, key).await?;
    let template = catalog.get(tx, request.template().unwrap_or(&stored.set.definition.template)).await?;
    match resolve(&request, operation.action, &stored.set, &template) {
        Ok(resolved) => start(tx, catalog, key, (&stored, resolved), now).await.map(|()| false),
        Err(refusal) => {
            operations::end(tx, key, (OperationStatus::Failed, refusal.to_string()), None, now).await.map(|()| true)
        }
    }
}
