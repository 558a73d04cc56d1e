//! The rollouts that a step works on, and what it will write about their instances.

use std::collections::BTreeMap;

use stackfleet_domain::ids::{InstanceKey, OperationKey, Revision, Time};
use stackfleet_domain::instance::{Instance, InstanceChange, Outcome, RecordChange, TaskValues, Verdict};
use stackfleet_domain::operation::Action;
use stackfleet_domain::rollout::{Need, Rollout};
use stackfleet_domain::values::Values;

use super::context::Context;
use super::step_cache::StepCache;
use crate::metrics::METRICS;
use crate::store::events::{self, Outcomes};
use crate::store::instances::{self, Changed};
use crate::store::results::{self, TargetResult};
use crate::store::rollouts::{self, Running};
use crate::store::targets::Target;
use crate::store::{Result, StoreError, Transaction};

pub(super) struct PendingWrites {
    pub now: Time,
    /// Each rollout, and a copy of it as loaded, so that only changed ones are written.
    rollouts: BTreeMap<OperationKey, (Running, Running)>,
    results: Vec<(OperationKey, TargetResult)>,
    events: BTreeMap<OperationKey, Outcomes>,
    changes: Vec<Changed>,
    /// New overrides and inputs.
    pub values: Vec<(InstanceKey, Values, Values)>,
}

/// How one target ended, and who says so.
pub(super) struct Ending<'a> {
    pub target: Target,
    pub outcome: Outcome,
    /// The revision that the stack has if the outcome is a success.
    pub revision: Revision,
    /// The values that the stack then has on top of that revision.
    pub values: TaskValues,
    pub attempts: u32,
    pub worker: &'a str,
}

impl PendingWrites {
    pub fn new(now: Time) -> Self {
        Self {
            now,
            rollouts: BTreeMap::new(),
            results: Vec::new(),
            events: BTreeMap::new(),
            changes: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Adds rollouts to the step. One that is here already is kept, because the step may have changed it.
    pub fn add(&mut self, loaded: Vec<Running>) {
        for running in loaded {
            self.rollouts.entry(running.key).or_insert_with(|| (running.clone(), running));
        }
    }

    pub async fn load(
        &mut self,
        tx: &mut Transaction,
        cache: &mut StepCache,
        keys: impl Iterator<Item = OperationKey>,
    ) -> Result<()> {
        let mut missing: Vec<_> = keys.filter(|key| !self.rollouts.contains_key(key)).collect();
        missing.sort_unstable();
        missing.dedup();
        self.add(cache.rollouts(tx, missing).await?);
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
        let Ending { target, outcome, revision, values, attempts, worker } = ending;
        let Target { position, instance, account, region } = target;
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
        if context.execution.action != Action::Preview {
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
        let change = InstanceChange::after(context.execution.action, revision, outcome.verdict);
        let change = RecordChange::new(change, outcome, values, self.now);
        self.changes.push(Changed { key: instance, operation: context.key, change });
        Ok(())
    }

    pub fn cancel(&mut self, context: &Context, target: &Target, instance: &Instance) -> Result<()> {
        let (status, reason) = self.rollout(context.key)?.status_without_outcome(target.position);
        let change = InstanceChange::without_outcome(context.execution.action, status, instance);
        let change = RecordChange::new(change, Outcome::new(Verdict::Skipped, reason), TaskValues::default(), self.now);
        self.changes.push(Changed { key: instance.key, operation: context.key, change });
        Ok(())
    }

    /// Returns the rollouts that go on, and those that are to end.
    pub async fn write(mut self, tx: &mut Transaction) -> Result<(Vec<Running>, Vec<Running>)> {
        results::insert(tx, &self.results).await?;
        events::of_outcomes(tx, self.events.values(), self.now).await?;
        instances::set_values(tx, &self.values).await?;
        instances::record(tx, &self.changes).await?;
        self.rollouts.values_mut().for_each(|(running, _)| running.rollout.note_time(self.now));
        let goes_on = |running: &Running| running.rollout.need() != Need::End;
        let changed = self.rollouts.values().filter(|(running, loaded)| running != loaded && goes_on(running));
        rollouts::update(tx, changed.map(|(running, _)| running).collect::<Vec<_>>()).await?;
        Ok(self.rollouts.into_values().map(|(running, _)| running).partition(goes_on))
    }
}
