//! One step: take what is waiting, decide, commit once, and only then say what to send.

use std::collections::BTreeMap;
use std::time::Duration;

use stackfleet_domain::ids::{OperationKey, Time};
use stackfleet_domain::rollout::Need;

use super::context::Contexts;
use super::fleet::Fleet;
use super::liveness::Liveness;
use super::pending_writes::{PendingWrites, Written};
use super::protocol::{Assignment, Effects, Input, ToWorker};
use super::step_cache::StepCache;
use crate::cache::Caches;
use crate::lifecycle::ending::{self, Finished};
use crate::store::leases::LeaseId;
use crate::store::sessions::{self, SessionId};
use crate::store::{Result, Store, StoreError, Transaction};

/// How long an operation that cannot be read is left alone before it is tried again.
const PARKING: Duration = Duration::from_secs(60);

/// Runs the scheduler's steps, and keeps what the replica remembers between them.
pub(crate) struct Stepper {
    store: Store,
    /// How long a worker may act on one heartbeat.
    term: Duration,
    memory: Memory,
    /// Unreadable operations, which would fail every step, each with when it failed. The others go on without them.
    parked: BTreeMap<OperationKey, Time>,
}

/// All that a replica knows between steps. Losing it costs only time: workers say what they hold.
pub(super) struct Memory {
    pub fleet: Fleet,
    pub contexts: Contexts,
    pub cache: StepCache,
    pub liveness: Liveness,
    pub may_have_lost_tasks: bool,
    /// Whether some rollout may want slots, besides those that a step loads for its reports.
    pub may_have_wanting: bool,
    /// Whether to query for queued operations and chores. A step that only handles reports skips those queries.
    pub should_look_around: bool,
}

pub(super) struct Step<'a> {
    pub tx: Transaction,
    pub memory: &'a mut Memory,
    pub parked: &'a [OperationKey],
    /// Queued operations that failed in this step, before they could start.
    pub never_started: Vec<OperationKey>,
    pub writes: PendingWrites,
    pub effects: Effects,
    /// Acknowledgements and new tasks, which travel together.
    pub dispatches: BTreeMap<SessionId, (Vec<LeaseId>, Vec<Assignment>)>,
}

impl Memory {
    fn new(caches: Caches) -> Self {
        Self {
            fleet: Fleet::default(),
            contexts: Contexts::new(caches),
            cache: StepCache::default(),
            liveness: Liveness::default(),
            may_have_lost_tasks: true,
            may_have_wanting: true,
            should_look_around: true,
        }
    }
}

impl Stepper {
    /// A silent worker's tasks go to others within `lease` plus its call timeout.
    pub fn new(store: Store, caches: Caches, lease: Duration) -> Self {
        // The last quarter is for noticing the silence and leasing again.
        Self { store, term: lease * 3 / 4, memory: Memory::new(caches), parked: BTreeMap::new() }
    }

    /// After an error it is unknown whether the step was committed. The caller must then end every
    /// stream, so that workers say again what they hold and resend their reports.
    pub async fn step(&mut self, inputs: Vec<Input>, now: Time) -> Result<Effects> {
        let result = self.try_step(inputs, now).await;
        if let Err(StoreError::UnreadableOperation(key, _)) = &result {
            self.parked.insert(*key, now);
        }
        if result.is_err() {
            self.memory = Memory::new(self.memory.contexts.caches.clone());
        }
        result
    }

    async fn try_step(&mut self, inputs: Vec<Input>, now: Time) -> Result<Effects> {
        let tx = self.store.write().await?;
        self.memory.cache.begin_step(&tx);
        self.parked.retain(|_, since| now.since(*since) < PARKING);
        let parked: Vec<_> = self.parked.keys().copied().collect();
        let mut step = Step {
            tx,
            parked: &parked,
            never_started: Vec::new(),
            memory: &mut self.memory,
            writes: PendingWrites::new(now),
            effects: Effects::default(),
            dispatches: BTreeMap::new(),
        };
        step.take_in(inputs, self.term).await?;
        step.do_chores().await?;
        step.dispatch().await?;
        step.commit().await
    }
}

impl Step<'_> {
    async fn commit(self) -> Result<Effects> {
        let Self { mut tx, memory, writes, mut effects, dispatches, never_started, .. } = self;
        let now = writes.now;
        let Written { running, ended, has_new_hold } = writes.write(&mut tx).await?;
        let mut contexts = Vec::with_capacity(ended.len());
        for running in &ended {
            contexts.push(memory.contexts.get(&mut tx, running.key).await?);
            memory.contexts.forget(running.key);
        }
        let finished = ended.iter().zip(&contexts).map(|(running, context)| Finished {
            key: running.key,
            set: context.set_key,
            execution: &context.execution,
            rollout: &running.rollout,
        });
        ending::end(&mut tx, &finished.collect::<Vec<_>>(), now).await?;
        let keys = never_started.into_iter().chain(ended.iter().map(|one| one.key)).collect();
        effects.ended = ending::describe(&mut tx, keys).await?;
        effects.has_more |= has_new_hold || !ended.is_empty() || running.iter().any(|one| one.has_chores());
        memory.should_look_around = effects.has_more;
        memory.may_have_wanting |= running.iter().any(|one| one.rollout.need() == Need::FreeSlots);
        memory.cache.keep_rollouts(running, &ended);

        for (session, (acknowledged, assignments)) in dispatches {
            effects.messages.push((session, ToWorker::Dispatch { acknowledged, assignments }));
        }
        let drained = memory.fleet.workers.extract_if(.., |_, worker| worker.is_draining && worker.held.is_empty());
        for (session, _) in drained.collect::<Vec<_>>() {
            sessions::remove(&mut tx, &[session]).await?;
            effects.messages.push((session, ToWorker::Drained));
            effects.closed.push(session);
        }
        tx.commit().await?;
        Ok(effects)
    }
}
