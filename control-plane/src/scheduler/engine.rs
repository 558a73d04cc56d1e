//! One step: take what is waiting, decide, commit once, and only then say what to send.

use std::collections::BTreeMap;
use std::time::Duration;

use stackfleet_domain::{Action, Instance, InstanceChange, Need, OperationKey, Outcome, Time};

use super::context::Contexts;
use super::dispatch::instances_of;
use super::fleet::{Fleet, Worker};
use super::ledger::{Ending, Ledger};
use super::liveness::Liveness;
use super::protocol::{Assignment, Effects, FromWorker, Hello, Input, ToWorker};
use super::recall::Recall;
use super::{CHUNK, adoption, ending, launch, listing};
use crate::catalog::Catalog;
use crate::metrics::METRICS;
use crate::store::leases::{self, LeaseId};
use crate::store::sessions::{self, SessionId, WorkerStatus};
use crate::store::{Result, Store, StoreError, Transaction, queue, rollouts, stack_events};

/// How many operations a step starts, and for how many it does a chunk of work of its own.
const CHORES_PER_STEP: usize = 8;

/// How long an operation that cannot be read is left alone before it is tried again.
const PARKING: Duration = Duration::from_secs(60);

pub(crate) struct Engine {
    store: Store,
    /// How long a worker may act on one heartbeat.
    term: Duration,
    memory: Memory,
    /// Operations that would fail every step, each with when it did. The others go on without them.
    parked: BTreeMap<OperationKey, Time>,
}

/// All that a replica knows between steps. Losing it costs only time: workers say what they hold.
pub(super) struct Memory {
    pub fleet: Fleet,
    pub contexts: Contexts,
    pub recall: Recall,
    liveness: Liveness,
    pub may_have_lost_tasks: bool,
    /// Whether a rollout that no report points to may have room.
    pub may_have_wanting: bool,
    /// Whether to look for work that no report points to. A step of reports alone saves those queries.
    should_look_around: bool,
}

pub(super) struct Step<'a> {
    pub tx: Transaction,
    pub memory: &'a mut Memory,
    pub parked: &'a [OperationKey],
    ended: Vec<OperationKey>,
    pub ledger: Ledger,
    pub effects: Effects,
    /// Acknowledgements and new tasks, which travel together.
    pub dispatches: BTreeMap<SessionId, (Vec<LeaseId>, Vec<Assignment>)>,
}

impl Memory {
    fn new(catalog: Catalog) -> Self {
        Self {
            fleet: Fleet::default(),
            contexts: Contexts::new(catalog),
            recall: Recall::default(),
            liveness: Liveness::default(),
            may_have_lost_tasks: true,
            may_have_wanting: true,
            should_look_around: true,
        }
    }
}

impl Engine {
    /// A silent worker's tasks go to others within `lease` plus its call timeout.
    pub fn new(store: Store, catalog: Catalog, lease: Duration) -> Self {
        // The last quarter is for noticing the silence and leasing again.
        Self { store, term: lease * 3 / 4, memory: Memory::new(catalog), parked: BTreeMap::new() }
    }

    /// After an error it is unknown whether the step was committed. The caller must then end every
    /// stream, so that workers say again what they hold and resend their reports.
    pub async fn step(&mut self, inputs: Vec<Input>, now: Time) -> Result<Effects> {
        let result = self.try_step(inputs, now).await;
        if let Err(StoreError::UnreadableOperation(key, _)) = &result {
            self.parked.insert(*key, now);
        }
        if result.is_err() {
            self.memory = Memory::new(self.memory.contexts.catalog.clone());
        }
        result
    }

    async fn try_step(&mut self, inputs: Vec<Input>, now: Time) -> Result<Effects> {
        let mut tx = self.store.write().await?;
        if self.memory.should_look_around || inputs.iter().any(|input| matches!(input, Input::Tick(_))) {
            self.store.check_schema(&mut tx).await?;
        }
        self.memory.recall.begin_step(&tx);
        self.parked.retain(|_, since| now.since(*since) < PARKING);
        let parked: Vec<_> = self.parked.keys().copied().collect();
        let mut step = Step {
            tx,
            parked: &parked,
            ended: Vec::new(),
            memory: &mut self.memory,
            ledger: Ledger::new(now),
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
    async fn take_in(&mut self, inputs: Vec<Input>, term: Duration) -> Result<()> {
        let (mut heartbeats, mut reports, mut elapsed) = (Vec::new(), Vec::new(), None);
        let mut heard = Vec::new();
        for input in inputs {
            let is_routine = matches!(
                input,
                Input::Worker(_, FromWorker::Heartbeat(_) | FromWorker::Reports(_) | FromWorker::Events(_))
            );
            self.memory.should_look_around |= !is_routine;
            match input {
                Input::Wake => {}
                Input::Tick(time) => elapsed = Some(time),
                Input::Worker(session, FromWorker::Hello(hello)) => self.welcome(session, hello, term).await?,
                Input::Worker(session, message) => {
                    let Some(worker) = self.memory.fleet.workers.get_mut(&session) else {
                        self.effects.closed.push(session);
                        continue;
                    };
                    match message {
                        FromWorker::Heartbeat(sequence) => heartbeats.push((session, sequence)),
                        FromWorker::Reports(outcomes) => {
                            // The worker keeps a report that is not acknowledged, and sends it on its next stream.
                            for (lease, outcome) in
                                outcomes.into_iter().filter(|(lease, _)| !self.parked.contains(&lease.operation()))
                            {
                                self.dispatches.entry(session).or_default().0.push(lease);
                                if let Some(since) = worker.held.remove(&lease) {
                                    METRICS.task_seconds.observe(self.ledger.now.since(since).as_secs_f64());
                                    reports.push((lease, outcome, worker.profile.name.clone()));
                                }
                            }
                        }
                        FromWorker::Events(told) => {
                            heard.extend(told.into_iter().filter(|(lease, _)| worker.held.contains_key(lease)))
                        }
                        FromWorker::Drain => {
                            worker.is_draining = true;
                            sessions::set_status(&mut self.tx, session, WorkerStatus::Draining).await?;
                        }
                        FromWorker::Disconnected | FromWorker::Hello(_) => self.disconnect(session).await?,
                    }
                }
            }
        }
        // They are only for people to watch, and must not make a step long.
        heard.truncate(CHUNK);
        stack_events::insert(&mut self.tx, &heard, self.ledger.now).await?;
        self.record(reports).await?;
        self.answer(heartbeats).await?;
        if let Some(elapsed) = elapsed {
            self.memory.contexts.age(elapsed);
            self.reap(elapsed).await?;
        }
        Ok(())
    }

    /// Settles the difference between what the worker holds and what the store says that it holds.
    async fn welcome(&mut self, session: SessionId, hello: Hello, term: Duration) -> Result<()> {
        let Hello { profile, stream, mut held, is_draining } = hello;
        // It was held up on its way. Tasks that it does not list may be running by now.
        if sessions::stream_of(&mut self.tx, &profile.worker).await?.is_some_and(|latest| latest > stream) {
            self.close(session);
            return Ok(());
        }
        let earlier = sessions::remove_worker(&mut self.tx, &profile.worker).await?;
        sessions::insert(&mut self.tx, (session, stream), &profile, term, self.ledger.now).await?;
        if is_draining {
            sessions::set_status(&mut self.tx, session, WorkerStatus::Draining).await?;
        }
        let kept = leases::resume(&mut self.tx, &profile.worker, session, &held).await?;
        if let Some(earlier) = earlier {
            leases::take_back(&mut self.tx, earlier).await?;
            self.close(earlier);
        }
        tracing::info!(worker = profile.name, slots = profile.slots, resumed = kept.len(), "worker connected");
        let worker = Worker::new(profile, &kept, is_draining, self.ledger.now);
        held.retain(|lease| !worker.held.contains_key(lease));
        self.memory.fleet.workers.insert(session, worker);
        self.effects.messages.push((session, ToWorker::Welcome { term, revoked: held }));
        Ok(())
    }

    /// A worker that holds tasks keeps its session: it may be alive, and still changing stacks.
    async fn disconnect(&mut self, session: SessionId) -> Result<()> {
        if self.close(session).is_some_and(|worker| worker.held.is_empty()) {
            sessions::remove(&mut self.tx, &[session]).await?;
        }
        sessions::set_status(&mut self.tx, session, WorkerStatus::Disconnected).await
    }

    pub(super) fn close(&mut self, session: SessionId) -> Option<Worker> {
        // Its leases may have changed hands.
        self.memory.recall.forget();
        self.effects.closed.push(session);
        self.memory.fleet.workers.remove(&session)
    }

    async fn record(&mut self, mut reports: Vec<(LeaseId, Outcome, String)>) -> Result<()> {
        reports.sort_by_cached_key(|(id, ..)| *id);
        let ids = reports.iter().map(|(id, ..)| *id).collect();
        let ended = self.memory.recall.take_leases(&mut self.tx, ids).await?;
        self.ledger.load(&mut self.tx, &mut self.memory.recall, ended.iter().map(|lease| lease.operation)).await?;
        let mut reports = reports.into_iter();
        for lease in ended {
            let Some((_, outcome, worker)) = reports.find(|(id, ..)| *id == lease.id) else { continue };
            let context = self.memory.contexts.get(&mut self.tx, lease.operation).await?;
            let (outcome, revision) = match context.plan.action {
                Action::Import => {
                    let catalog = &self.memory.contexts.catalog;
                    adoption::conclude(&mut self.tx, catalog, &context, (&lease.target, outcome), self.ledger.now)
                        .await?
                }
                _ => (outcome, context.plan.revision),
            };
            if lease.drops_overrides && InstanceChange::after(context.plan.action, revision, outcome.verdict).deploys()
            {
                for Instance { key, overrides, inputs, .. } in
                    instances_of(&mut self.tx, [&lease.target].into_iter()).await?
                {
                    self.ledger.values.push((key, overrides.declared_by(&context.release.template), inputs));
                }
            }
            let ending = Ending { target: lease.target, outcome, revision, attempts: lease.attempt, worker: &worker };
            self.ledger.record(&context, ending)?;
        }
        Ok(())
    }

    async fn answer(&mut self, heartbeats: Vec<(SessionId, u64)>) -> Result<()> {
        if heartbeats.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = heartbeats.iter().map(|(session, _)| *session).collect();
        let ended = self.memory.recall.ended_sessions(&mut self.tx, &ids).await?;
        sessions::beat(&mut self.tx, ids).await?;
        for (session, sequence) in heartbeats {
            if !ended.contains(&session) {
                self.effects.messages.push((session, ToWorker::Heartbeat(sequence)));
            } else {
                self.close(session);
            }
        }
        Ok(())
    }

    async fn reap(&mut self, elapsed: Duration) -> Result<()> {
        let mut silent = self.memory.liveness.observe(sessions::pulses(&mut self.tx).await?, elapsed);
        if !silent.is_empty() {
            // A call that began just within the term may still take effect.
            let calls = sessions::longest_calls(&mut self.tx, silent.iter().map(|(session, _)| *session)).await?;
            silent.retain(|(session, overdue)| calls.get(session).is_none_or(|call| overdue >= call));
        }
        let lost: Vec<_> = silent.into_iter().map(|(session, _)| session).collect();
        if !lost.is_empty() {
            let workers = sessions::remove(&mut self.tx, &lost).await?;
            let tasks = leases::mark_lost(&mut self.tx, &lost).await?.len();
            METRICS.lost_leases.inc_by(tasks as u64);
            tracing::warn!(?workers, tasks, "workers fell silent; their tasks will be leased again");
            for session in lost {
                self.close(session);
            }
        }
        Ok(())
    }

    /// Does a chunk of what rollouts need that no worker can do.
    async fn do_chores(&mut self) -> Result<()> {
        if self.memory.should_look_around {
            (self.memory.may_have_lost_tasks, self.memory.may_have_wanting) = (true, true);
            self.start_queued().await?;
            let waiting = rollouts::with_chores(&mut self.tx, self.ledger.now, self.parked, CHORES_PER_STEP).await?;
            self.effects.has_more |= waiting.len() == CHORES_PER_STEP;
            self.ledger.add(waiting);
        }
        let mut waiting: Vec<_> =
            self.ledger.all().filter(|one| one.has_chores()).map(|one| (one.served_at, one.key)).collect();
        waiting.sort_unstable();
        let now = self.ledger.now;
        for (_, key) in waiting.into_iter().take(CHORES_PER_STEP) {
            let context = self.memory.contexts.get(&mut self.tx, key).await?;
            let running = self.ledger.running(key)?;
            running.served_at = now;
            match running.rollout.need() {
                Need::ListTargets => {
                    let selection = self.memory.contexts.selection(&mut self.tx, key).await?;
                    listing::advance(
                        &mut self.tx,
                        (key, context.set_key, &context.set),
                        (&selection, context.deploying()),
                        &mut running.rollout,
                    )
                    .await
                    .map_err(|error| error.of(key))?;
                }
                Need::MarkCancelled => {
                    let positions = running.rollout.mark_cancelled(CHUNK as u32);
                    let targets = self.memory.contexts.targets(&mut self.tx, key, positions).await?;
                    let instances = instances_of(&mut self.tx, targets.iter()).await.map_err(|error| error.of(key))?;
                    for (target, instance) in targets.iter().zip(instances) {
                        self.ledger.cancel(&context, target, &instance)?;
                    }
                }
                Need::FreeSlots | Need::Outcomes | Need::Release | Need::End => {}
            }
        }
        Ok(())
    }

    async fn start_queued(&mut self) -> Result<()> {
        let unblocked = queue::unblocked(&mut self.tx, self.parked, CHORES_PER_STEP).await?;
        self.effects.has_more |= !unblocked.is_empty();
        for key in unblocked {
            let catalog = &self.memory.contexts.catalog;
            let has_ended = launch::reconsider(&mut self.tx, catalog, key, self.ledger.now).await;
            self.ended.extend(has_ended.map_err(|error| error.of(key))?.then_some(key));
        }
        Ok(())
    }

    async fn commit(self) -> Result<Effects> {
        let Self { mut tx, memory, ledger, mut effects, dispatches, ended: never_started, .. } = self;
        let now = ledger.now;
        let (running, ended) = ledger.write(&mut tx).await?;
        ending::end(&mut tx, &mut memory.contexts, &ended, now).await?;
        let keys = never_started.into_iter().chain(ended.iter().map(|one| one.key)).collect();
        effects.ended = ending::describe(&mut tx, keys).await?;
        effects.has_more |= !ended.is_empty() || running.iter().any(|one| one.has_chores());
        memory.should_look_around = effects.has_more;
        memory.may_have_wanting |= running.iter().any(|one| one.rollout.need() == Need::FreeSlots);
        memory.recall.keep_rollouts(running, &ended);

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
