//! The task that runs the stepper, and the handle by which the rest of the server reaches it.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::protocol::{Effects, FromWorker, Hello, Input, ToWorker};
use super::step::Stepper;
use crate::cache::Caches;
use crate::clock;
use crate::lifecycle::ending;
use crate::metrics::METRICS;
use crate::store::Store;
use crate::store::sessions::SessionId;

/// How often an idle replica looks for lost workers, and for work that another replica left.
const TICK: Duration = Duration::from_millis(250);
/// A replica that was frozen must not count that time against workers whose heartbeats it holds.
const LONGEST_TICK: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// A replica is not ready if no step has ended within `READY_WITHIN`, and is stuck after `ALIVE_WITHIN`.
const READY_WITHIN: Duration = Duration::from_secs(5);
const ALIVE_WITHIN: Duration = Duration::from_secs(300);
const INBOX: usize = 1_024;
/// A worker that falls this many messages behind is cut off, so that it never blocks a step.
const OUTBOX: usize = 4_096;

/// A `Hello` comes with the outbox of its session.
type Letter = (Input, Option<mpsc::Sender<ToWorker>>);

/// The handle by which the rest of the server reaches the scheduler's task.
#[derive(Clone)]
pub(crate) struct Scheduler {
    inbox: mpsc::Sender<Letter>,
    endings: watch::Sender<()>,
    last_step: watch::Receiver<LastStep>,
}

#[derive(Clone, Copy)]
struct LastStep {
    at: Instant,
    has_succeeded: bool,
}

struct Runner {
    stepper: Stepper,
    inbox: mpsc::Receiver<Letter>,
    outboxes: HashMap<SessionId, mpsc::Sender<ToWorker>>,
    endings: watch::Sender<()>,
    last_step: watch::Sender<LastStep>,
    /// How long a heartbeat may wait to be batched with others, so that an idle fleet does not cost a commit for each.
    heartbeat_delay: Duration,
}

impl Scheduler {
    /// Nothing happens until the returned future runs. It ends every stream when `stop` is cancelled.
    pub fn new(
        store: Store,
        caches: Caches,
        lease: Duration,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, inbox) = mpsc::channel(INBOX);
        let endings = watch::Sender::new(());
        let (stepped, last_step) = watch::channel(LastStep { at: Instant::now(), has_succeeded: true });
        let runner = Runner {
            last_step: stepped,
            heartbeat_delay: lease / 50,
            stepper: Stepper::new(store, caches, lease),
            inbox,
            outboxes: HashMap::new(),
            endings: endings.clone(),
        };
        (Self { inbox: sender, endings, last_step }, runner.run(stop))
    }

    /// Opens a session for a worker. Returns its id and the messages to send, which end when the session does.
    pub async fn connect(&self, hello: Hello) -> (SessionId, mpsc::Receiver<ToWorker>) {
        // The id is random, so that replicas need not agree on it. The low 62 bits of a version 4 UUID are random.
        let session = SessionId((uuid::Uuid::new_v4().as_u64_pair().1 & (u64::MAX >> 2)).cast_signed());
        let (outbox, messages) = mpsc::channel(OUTBOX);
        let _ = self.inbox.send((Input::Worker(session, FromWorker::Hello(hello)), Some(outbox))).await;
        (session, messages)
    }

    /// Waits while the scheduler is behind, which slows the worker's stream down.
    pub async fn send(&self, session: SessionId, message: FromWorker) {
        // If the scheduler has stopped, so has the session, and the worker will send this again.
        let _ = self.inbox.send((Input::Worker(session, message), None)).await;
    }

    /// Asks for a step now. This is only a hint: the next tick would find the work too.
    pub fn wake(&self) {
        let _ = self.inbox.try_send((Input::Wake, None));
    }

    /// Whether the last step succeeded and was recent, which shows that this replica can write to the database.
    pub fn is_ready(&self) -> bool {
        let LastStep { at, has_succeeded } = *self.last_step.borrow();
        has_succeeded && at.elapsed() < READY_WITHIN
    }

    /// Whether steps still end. Failed steps count too, because a restart would not bring the database back.
    pub fn is_alive(&self) -> bool {
        self.last_step.borrow().at.elapsed() < ALIVE_WITHIN
    }

    /// Changes whenever this replica ends an operation.
    pub fn endings(&self) -> watch::Receiver<()> {
        self.endings.subscribe()
    }
}

impl Runner {
    async fn run(mut self, stop: CancellationToken) {
        let mut last_tick = Instant::now();
        let mut has_more = true;
        while !stop.is_cancelled() {
            let mut received = Vec::new();
            if !has_more || !self.inbox.is_empty() {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    _ = self.inbox.recv_many(&mut received, INBOX) => {}
                    () = tokio::time::sleep_until(last_tick + TICK) => {}
                }
            }
            if !has_more {
                self.gather_heartbeats(&mut received, last_tick + TICK).await;
            }
            let mut inputs: Vec<_> = received.into_iter().map(|(input, outbox)| self.register(input, outbox)).collect();
            let tick = Some(last_tick.elapsed().min(LONGEST_TICK)).filter(|elapsed| *elapsed >= TICK);
            inputs.extend(tick.map(Input::Tick));

            let start = Instant::now();
            let Some(result) = stop.run_until_cancelled(self.stepper.step(inputs, clock::now())).await else { break };
            METRICS.step_seconds.observe(start.elapsed().as_secs_f64());
            self.last_step.send_replace(LastStep { at: Instant::now(), has_succeeded: result.is_ok() });
            has_more = match result {
                Ok(effects) => self.deliver(effects).await,
                Err(error) => {
                    tracing::error!(%error, "a scheduler step failed; workers will reconnect");
                    METRICS.failed_steps.inc();
                    self.outboxes.clear();
                    stop.run_until_cancelled(tokio::time::sleep(RETRY_DELAY)).await;
                    true
                }
            };
            if tick.is_some() {
                last_tick = Instant::now();
            }
        }
    }

    async fn gather_heartbeats(&mut self, received: &mut Vec<Letter>, next_tick: Instant) {
        let (deadline, mut seen) = (next_tick.min(Instant::now() + self.heartbeat_delay), 0);
        while seen < received.len()
            && received[seen..].iter().all(|(input, _)| matches!(input, Input::Worker(_, FromWorker::Heartbeat(_))))
        {
            seen = received.len();
            let _ = tokio::time::timeout_at(deadline, self.inbox.recv_many(received, INBOX.saturating_sub(seen))).await;
        }
    }

    fn register(&mut self, input: Input, outbox: Option<mpsc::Sender<ToWorker>>) -> Input {
        if let (Input::Worker(session, _), Some(outbox)) = (&input, outbox) {
            self.outboxes.insert(*session, outbox);
        }
        input
    }

    /// Sends a committed step's messages. Returns whether the stepper has more to do.
    async fn deliver(&mut self, effects: Effects) -> bool {
        for (session, message) in effects.messages {
            if self.outboxes.get(&session).is_some_and(|outbox| outbox.try_send(message).is_err()) {
                self.outboxes.remove(&session);
            }
        }
        for session in &effects.closed {
            self.outboxes.remove(session);
        }
        for (set, operation) in &effects.ended {
            ending::announce(set, operation);
            self.endings.send_replace(());
        }
        // Lets the streams send, before a step that has more to do takes the thread again.
        tokio::task::yield_now().await;
        effects.has_more
    }
}
