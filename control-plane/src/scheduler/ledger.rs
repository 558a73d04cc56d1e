//! The rollouts that a step works on, and what it will write about their instances.

use std::collections::BTreeMap;

use stackfleet_domain::{
    Action, Instance, InstanceChange, InstanceKey, Inventory, Need, OperationKey, Outcome, Revision, Rollout, Time,
    Values, Verdict,
};

use super::context::Context;
use super::recall::Recall;
use crate::metrics::METRICS;
use crate::store::events::{self, Outcomes};
use crate::store::instances::{self, InstanceUpdate, Visit};
use crate::store::results::{self, TargetResult};
use crate::store::rollouts::{self, Running};
use crate::store::targets::Target;
use crate::store::{Result, StoreError, Transaction};

pub(super) struct Ledger {
    pub now: Time,
    /// Each with a copy of how it was loaded.
    rollouts: BTreeMap<OperationKey, (Running, Running)>,
    results: Vec<(OperationKey, TargetResult)>,
    events: BTreeMap<OperationKey, Outcomes>,
    updates: Vec<InstanceUpdate>,
    visits: Vec<Visit>,
    removed: Vec<InstanceKey>,
    /// New overrides and inputs.
    pub values: Vec<(InstanceKey, Values, Values)>,
}

/// How one target ended, and who says so.
pub(super) struct Ending<'a> {
    pub target: Target,
    pub outcome: Outcome,
    /// The one that the stack has if the outcome is a success.
    pub revision: Revision,
    pub attempts: u32,
    pub worker: &'a str,
}

impl Ledger {
    pub fn new(now: Time) -> Self {
        Self {
            now,
            rollouts: BTreeMap::new(),
            results: Vec::new(),
            events: BTreeMap::new(),
            updates: Vec::new(),
            visits: Vec::new(),
            removed: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Keeps those that are here already, which may have changed since they were stored.
    pub fn add(&mut self, loaded: Vec<Running>) {
        for running in loaded {
            self.rollouts.entry(running.key).or_insert_with(|| (running.clone(), running));
        }
    }

    pub async fn load(
        &mut self,
        tx: &mut Transaction,
        recall: &mut Recall,
        keys: impl Iterator<Item = OperationKey>,
    ) -> Result<()> {
        let mut missing: Vec<_> = keys.filter(|key| !self.rollouts.contains_key(key)).collect();
        missing.sort_unstable();
        missing.dedup();
        self.add(recall.rollouts(tx, missing).await?);
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &Running> {
        self.rollouts.values().map(|(running, _)| running)
    }

    pub fn running(&mut self, key: OperationKey) -> Result<&mut Running> {
        let missing = || StoreError::Unreadable(format!("operation {} has a lease but is not running", key.0)).of(key);
        self.rollouts.get_mut(&key).map(|(running, _)| running).ok_or_else(missing)
    }

    pub fn rollout(&mut self, key: OperationKey) -> Result<&mut Rollout> {
        Ok(&mut self.running(key)?.rollout)
    }

    pub fn record(&mut self, context: &Context, ending: Ending<'_>) -> Result<()> {
        let Ending { target: Target { position, instance, account, region }, outcome, revision, attempts, worker } =
            ending;
        let result = TargetResult {
            position,
            account,
            region,
            status: outcome.status(),
            reason: outcome.reason.clone(),
            sequence: self.rollout(context.key)?.record(position, &outcome.verdict),
            attempts,
            worker: worker.to_owned(),
            gate: outcome.gate.clone(),
            ended_at: Some(self.now),
            changes: outcome.changes.clone(),
            unit: None,
        };
        if context.plan.action != Action::Preview {
            let event = self.events.entry(context.key).or_insert_with(|| Outcomes {
                set: context.set_key,
                operation: context.key,
                revision,
                actor: context.requested_by.clone(),
                sequences: result.sequence..=result.sequence,
            });
            event.sequences = *event.sequences.start()..=result.sequence;
        }
        METRICS.count_outcome(result.status);
        self.results.push((context.key, result));
        let change = InstanceChange::after(context.plan.action, revision, outcome.verdict);
        self.change(context.key, instance, change, outcome);
        Ok(())
    }

    pub fn cancel(&mut self, context: &Context, target: &Target, instance: &Instance) -> Result<()> {
        let (status, reason) = self.rollout(context.key)?.status_without_outcome(target.position);
        let change = InstanceChange::without_outcome(context.plan.action, status, instance);
        self.change(context.key, instance.key, change, Outcome::new(Verdict::Skipped, reason));
        Ok(())
    }

    fn change(
        &mut self,
        operation: OperationKey,
        key: InstanceKey,
        change: InstanceChange,
        Outcome { verdict, reason, stack_id, outputs, inventory, drifts: resources, .. }: Outcome,
    ) {
        match change {
            InstanceChange::Nothing => {}
            InstanceChange::Remove => self.removed.push(key),
            InstanceChange::Visited => self.visits.push(Visit { key, operation, drift: None, resources }),
            InstanceChange::Checked(status) => {
                self.visits.push(Visit { key, operation, drift: Some((status, self.now)), resources })
            }
            InstanceChange::Update { status, detail, deployed_revision } => {
                self.updates.push(InstanceUpdate {
                    is_intact: verdict.leaves_intact(),
                    key,
                    operation,
                    status,
                    detail,
                    reason,
                    stack_id,
                    deployed_revision,
                    outputs,
                    inventory: Some(inventory).filter(|inventory| *inventory != Inventory::default()),
                });
            }
        }
    }

    /// Returns the rollouts that go on, and those that are to end.
    pub async fn write(mut self, tx: &mut Transaction) -> Result<(Vec<Running>, Vec<Running>)> {
        results::insert(tx, &self.results).await?;
        events::of_outcomes(tx, self.events.values(), self.now).await?;
        instances::set_values(tx, &self.values).await?;
        instances::update(tx, &self.updates).await?;
        instances::visit(tx, &self.visits).await?;
        instances::delete(tx, &self.removed).await?;
        self.rollouts.values_mut().for_each(|(running, _)| running.rollout.note_time(self.now));
        let goes_on = |running: &Running| running.rollout.need() != Need::End;
        let changed = self.rollouts.values().filter(|(running, loaded)| running != loaded && goes_on(running));
        rollouts::update(tx, changed.map(|(running, _)| running).collect::<Vec<_>>()).await?;
        Ok(self.rollouts.into_values().map(|(running, _)| running).partition(goes_on))
    }
}
