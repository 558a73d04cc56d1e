//! Ends operations, and does what follows from that.

use stackfleet_domain::{Action, DriftSummary, OperationKey, SetName, Time};

use super::context::Contexts;
use super::launch;
use crate::store::operations::{self, End, Operation};
use crate::store::rollouts::Running;
use crate::store::{Result, Stamp, Transaction, sets};

pub(super) async fn end(tx: &mut Transaction, contexts: &mut Contexts, ended: &[Running], now: Time) -> Result<()> {
    let ends = ended.iter().map(|Running { key, rollout, .. }| {
        let (status, reason) = rollout.ending();
        End { key: *key, status, reason, rollout: Some(rollout) }
    });
    operations::end(tx, &ends.collect::<Vec<_>>(), now).await?;
    for Running { key, rollout, .. } in ended {
        let context = contexts.get(tx, *key).await?;
        if context.plan.action == Action::DetectDrift {
            sets::set_drift(tx, context.set_key, &DriftSummary::of(rollout, rollout.ending().0, Some(now))).await?;
        }
        if let Some(sequel) = context.plan.sequel(rollout) {
            let stored = sets::get(tx, context.set_key).await?;
            let traceparent = operations::get(tx, *key).await?.traceparent;
            let stamp = Stamp { by: &context.requested_by, at: now };
            let id = launch::queue_own(tx, &stored, (&sequel, &traceparent), stamp).await?;
            operations::note_rollback(tx, *key, &id).await?;
        }
        contexts.forget(*key);
    }
    Ok(())
}

/// Each with the name of its set.
pub(super) async fn describe(tx: &mut Transaction, keys: Vec<OperationKey>) -> Result<Vec<(SetName, Operation)>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let all = operations::by_keys(tx, keys).await?;
    let names = sets::names(tx, all.iter().map(|operation| operation.set).collect::<Vec<_>>()).await?;
    Ok(all.into_iter().filter_map(|operation| Some((names.get(&operation.set)?.clone(), operation))).collect())
}
