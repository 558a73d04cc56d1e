//! One replica whose steps a test takes by hand.

use std::collections::HashMap;
use std::time::Duration;

use stackfleet_domain::*;
use tokio_util::sync::CancellationToken;

use crate::catalog::Catalog;
use crate::clock;
use crate::scheduler::engine::Engine;
use crate::scheduler::protocol::Input;
use crate::scheduler::{FromWorker, Hello, Scheduler, Task, ToWorker};
use crate::service::{OperationView, Service, SetRef, Submission};
use crate::store::Store;
use crate::store::leases::LeaseId;
use crate::store::sessions::{Profile, SessionId};

pub const LEASE: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_secs(1);

pub struct Rig {
    service: Service,
    engine: Engine,
    /// This and the next are for the workers that connect from now on.
    pub slots: usize,
    pub worker_driver: Driver,
    tasks: HashMap<SessionId, Vec<Task>>,
    pub revoked: Vec<LeaseId>,
    pub closed: Vec<SessionId>,
}

pub fn success() -> Outcome {
    Outcome::new(Verdict::Succeeded, "")
}

pub fn failure() -> Outcome {
    Outcome::new(Verdict::Failed(Failure::Attempted), "a reason with a \0 in it")
}

fn set(name: &str) -> SetRef {
    let scope = Scope { administrator: AccountId::default_administrator(), home_region: Region::default_home() };
    SetRef { scope, name: name.parse().unwrap(), uuid: None }
}

impl Rig {
    pub fn new(store: Store) -> Self {
        let (catalog, stop) = (Catalog::new(), CancellationToken::new());
        let (scheduler, _never_run) = Scheduler::new(store.clone(), catalog.clone(), LEASE, stop.clone());
        Self {
            engine: Engine::new(store.clone(), catalog.clone(), LEASE),
            service: Service { store, catalog, scheduler, default_driver: Driver::Noop, stop },
            slots: 10,
            worker_driver: Driver::Noop,
            tasks: HashMap::new(),
            revoked: Vec::new(),
            closed: Vec::new(),
        }
    }

    async fn settle(&mut self, mut inputs: Vec<Input>) {
        loop {
            let effects = self.engine.step(std::mem::take(&mut inputs), clock::now()).await.unwrap();
            self.closed.extend(effects.closed);
            for (session, message) in effects.messages {
                match message {
                    ToWorker::Welcome { revoked, .. } => self.revoked = revoked,
                    ToWorker::Dispatch { assignments, .. } => {
                        self.tasks
                            .entry(session)
                            .or_default()
                            .extend(assignments.into_iter().flat_map(|one| one.tasks));
                    }
                    ToWorker::Heartbeat(_) | ToWorker::Drained => {}
                }
            }
            if !effects.has_more {
                return;
            }
        }
    }

    /// A set, and an operation that deploys it to so many accounts in one region.
    pub async fn create(&mut self, name: &str, accounts: u32, preferences: Preferences) {
        let upload =
            self.service.catalog.check("Resources: {Topic: {Type: 'AWS::SNS::Topic'}}".to_owned()).await.unwrap();
        let rule = TargetRule {
            accounts: (0..accounts).map(|number| format!("{number:012}").parse().unwrap()).collect(),
            regions: vec![Region::default_home()],
            ..TargetRule::default()
        };
        let change = Change::Apply {
            patch: SetPatch { template: Some(upload.digest.clone()), ..SetPatch::default() },
            rules: vec![rule],
        };
        let submission = Submission {
            set: set(name),
            driver: None,
            request: Request { change, preferences, disable_rollback: None },
            upload: Some(upload),
            id: None,
            refuse_if_busy: false,
            traceparent: String::new(),
        };
        self.service.submit(submission).await.unwrap();
        self.settle(vec![Input::Wake]).await;
    }

    pub async fn connect(&mut self, worker: &str, held: &[LeaseId]) -> SessionId {
        let session = SessionId(uuid::Uuid::new_v4().as_u64_pair().1.cast_signed());
        let profile = Profile {
            worker: worker.to_owned(),
            name: worker.to_owned(),
            drivers: [self.worker_driver].into(),
            slots: self.slots,
        };
        let hello = Hello { profile, held: held.to_vec(), call_timeout: Duration::ZERO, is_draining: false };
        self.send(session, FromWorker::Hello(hello)).await;
        session
    }

    pub async fn send(&mut self, session: SessionId, message: FromWorker) {
        self.settle(vec![Input::Worker(session, message)]).await;
    }

    pub async fn report(&mut self, session: SessionId, task: &Task, outcome: Outcome) {
        self.send(session, FromWorker::Reports(vec![(task.lease, outcome)])).await;
    }

    /// Lets time pass, in which only the sessions in `alive` send heartbeats.
    pub async fn pass(&mut self, time: Duration, alive: &[SessionId]) {
        for _ in 0..time.as_secs() {
            let heartbeats = alive.iter().map(|session| Input::Worker(*session, FromWorker::Heartbeat(0)));
            self.settle(heartbeats.chain([Input::Tick(TICK)]).collect()).await;
        }
    }

    /// Those sent since the last call.
    pub fn tasks(&mut self, session: SessionId) -> Vec<Task> {
        self.tasks.remove(&session).unwrap_or_default()
    }

    #[track_caller]
    pub fn task(&mut self, session: SessionId) -> Task {
        let mut tasks = self.tasks(session);
        assert_eq!(tasks.len(), 1);
        tasks.remove(0)
    }

    pub async fn operation(&self, name: &str) -> OperationView {
        self.service.describe_operation(&set(name), None).await.unwrap()
    }

    pub async fn status(&self, name: &str) -> OperationStatus {
        self.operation(name).await.operation.status
    }

    pub async fn counts(&self, name: &str) -> Counts {
        let rollout = self.operation(name).await.operation.rollout.unwrap();
        rollout.counts(rollout.lanes())
    }

    pub async fn cancelled_instances(&self, name: &str) -> usize {
        let filter = InstanceFilter { detail: Some(DetailedStatus::Cancelled), ..InstanceFilter::default() };
        self.service.list_instances(&set(name), (filter, None), None, 10_000).await.unwrap().items.len()
    }
}
