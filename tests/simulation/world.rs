//! Replicas, workers, the network between them, and the faults that befall them all.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use stackfleet_control_plane::simulation::{Database, Replica};
use stackfleet_domain::ids::Time;
use stackfleet_proto::v1::{WorkResponse, work_response};
use strum::VariantArray;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::cloud::Cloud;
use crate::network::Stream;
use crate::user::{Client, User};
use crate::workers::Worker;

const SLICE: Duration = Duration::from_millis(100);
const LEASE: Duration = Duration::from_secs(3);
/// This and the next are as in a real replica.
const TICK: Duration = Duration::from_millis(250);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const TROUBLE: Duration = Duration::from_secs(10);
const TIME_TO_FINISH: Duration = Duration::from_secs(180);
/// Later than any time that the services take from the real clock, so that those cannot change an order.
const EPOCH: Time = Time(1 << 53);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// Workers are told that their leases last longer than they do.
    Fencing,
    Window,
}

#[derive(Debug, Clone, Copy, VariantArray)]
enum Fault {
    StreamIsCut,
    StreamStalls,
    StreamFallsSilent,
    WorkerIsKilled,
    WorkerDrains,
    WorkerFreezes,
    ReplicaIsKilled,
    ReplicaDiesAfterCommit,
    ReplicaFreezes,
    DatabaseIsAway,
}

pub struct Report {
    pub violations: Vec<String>,
    pub history: Vec<String>,
    pub faults: usize,
    pub changes: usize,
}

struct Server {
    replica: Replica,
    last_tick: Duration,
    frozen_until: Duration,
    has_more: bool,
    /// It dies after its next commit, before it has sent anything.
    is_doomed: bool,
}

pub struct World {
    runtime: Runtime,
    database: Database,
    _folder: TempDir,
    random: Rng,
    sabotage: Option<Sabotage>,
    now: Duration,
    cloud: Cloud,
    user: User,
    servers: Vec<Server>,
    workers: Vec<Worker>,
    streams: BTreeMap<i64, Stream>,
    opened: i64,
    faults: usize,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        // Nothing here loses power, so the disk would only cost time.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let database = runtime.block_on(Database::open(&format!("sqlite://{}/db", folder.path().display())));
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed);
        let cloud = Cloud::new(random.fork());
        let mut world = Self {
            user: User::new(random.fork(), cloud.clone()),
            runtime,
            database,
            _folder: folder,
            random,
            sabotage,
            now: Duration::ZERO,
            cloud,
            servers: Vec::new(),
            workers: Vec::new(),
            streams: BTreeMap::new(),
            opened: 0,
            faults: 0,
        };
        world.servers = (0..world.random.usize(1..4)).map(|_| world.new_server()).collect();
        world.workers = (0..world.random.usize(2..4)).map(|_| world.new_worker()).collect();
        world
    }

    fn new_server(&self) -> Server {
        Server {
            replica: Replica::start(&self.database, LEASE),
            last_tick: self.now,
            frozen_until: self.now,
            has_more: true,
            is_doomed: false,
        }
    }

    fn new_worker(&mut self) -> Worker {
        Worker::start(self.now, self.random.u32(1..8), self.cloud.clone())
    }

    fn client(&mut self) -> Client {
        Client::new(self.servers[self.random.usize(..self.servers.len())].replica.routes.clone())
    }

    pub fn run(mut self) -> Report {
        while self.now < TROUBLE {
            let mut client = self.client();
            match self.random.u8(..100) {
                roll if roll < 4 || self.now.is_zero() => self.runtime.block_on(self.user.submit(&mut client)),
                4..6 => self.runtime.block_on(self.user.hinder(&mut client)),
                6..14 => drop(self.runtime.block_on(self.user.release(&mut client))),
                14..24 => self.strike(),
                24..40 if self.sabotage == Some(Sabotage::Window) => self.runtime.block_on(User::cheat(&mut client)),
                _ => {}
            }
            self.pass();
        }
        let mut client = self.client();
        self.finish(&mut client, false);
        self.cloud.state().has_failures = false;
        self.runtime.block_on(self.user.mend(&mut client));
        self.finish(&mut client, true);
        let Self { runtime, database, cloud, faults, .. } = self;
        runtime.block_on(database.close());
        let state = cloud.state();
        Report {
            violations: state.violations.clone(),
            history: state.history.clone(),
            faults,
            changes: state.changes.len(),
        }
    }

    /// With no new faults, everything must come to an end.
    fn finish(&mut self, client: &mut Client, is_mended: bool) {
        let deadline = self.now + TIME_TO_FINISH;
        while self.runtime.block_on(self.user.release(client)) {
            if self.now > deadline {
                return self.cloud.state().demand(false, || "an operation never ended".to_owned());
            }
            (0..8).for_each(|_| self.pass());
        }
        self.runtime.block_on(self.user.audit(client, is_mended));
    }

    fn strike(&mut self) {
        let (worker, server) = (self.random.usize(..self.workers.len()), self.random.usize(..self.servers.len()));
        let (until, stream) =
            (self.now + LEASE.mul_f64(2.0 * self.random.f64()), self.random.choice(self.streams.values_mut()));
        let fault = *self.random.choice(Fault::VARIANTS).unwrap();
        match fault {
            Fault::StreamIsCut => stream.into_iter().for_each(|stream| stream.cut(self.random.bool())),
            Fault::StreamStalls => stream.into_iter().for_each(|stream| stream.stalled_until = until),
            Fault::StreamFallsSilent => stream.into_iter().for_each(|stream| stream.stalled_until = Duration::MAX),
            Fault::WorkerIsKilled => self.workers[worker] = self.new_worker(),
            Fault::WorkerDrains => self.workers[worker].drain.cancel(),
            Fault::WorkerFreezes => self.workers[worker].frozen_until = until,
            Fault::ReplicaIsKilled => self.crash(server),
            Fault::ReplicaDiesAfterCommit => self.servers[server].is_doomed = true,
            Fault::ReplicaFreezes => self.servers[server].frozen_until = until,
            Fault::DatabaseIsAway => self.servers.iter_mut().for_each(|server| server.frozen_until = until),
        }
        self.faults += 1;
        self.cloud.state().tell(format!("fault: {fault:?}"));
    }

    fn crash(&mut self, index: usize) {
        self.servers[index] = self.new_server();
        self.streams.values_mut().filter(|stream| stream.replica == index).for_each(|stream| stream.cut(false));
    }

    fn pass(&mut self) {
        self.now += SLICE;
        self.cloud.state().pass_to(self.now);
        for index in 0..self.workers.len() {
            for socket in self.workers[index].run_to(self.now) {
                self.opened += 1;
                self.streams.insert(self.opened, Stream::new(self.random.usize(..self.servers.len()), socket));
            }
            if self.workers[index].has_exited() {
                self.workers[index] = self.new_worker();
            }
        }
        self.pump();
        (0..self.servers.len()).for_each(|index| self.step(index));
        self.pump();
    }

    fn pump(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.pump(self.now, &mut self.random));
        self.streams.retain(|_, stream| !stream.is_over());
    }

    fn step(&mut self, index: usize) {
        let (now, server) = (self.now, &mut self.servers[index]);
        if now < server.frozen_until {
            return;
        }
        let own = self.streams.iter_mut().filter(|(_, stream)| stream.replica == index);
        let traffic: Vec<_> =
            own.flat_map(|(id, stream)| stream.arrivals(now).into_iter().map(|message| (*id, message))).collect();
        let tick = Some((now - server.last_tick).min(LONGEST_TICK)).filter(|elapsed| *elapsed >= TICK);
        if traffic.is_empty() && tick.is_none() && !server.has_more {
            return;
        }
        server.last_tick = if tick.is_some() { now } else { server.last_tick };
        let answers;
        (answers, server.has_more) = self.runtime.block_on(server.replica.step(traffic, tick, EPOCH.plus(now)));
        if server.is_doomed && !answers.is_empty() {
            return self.crash(index);
        }
        for (id, mut answer) in answers {
            if let (
                Some(WorkResponse { message: Some(work_response::Message::Welcome(welcome)) }),
                Some(Sabotage::Fencing),
            ) = (&mut answer, self.sabotage)
            {
                welcome.lease_duration = (LEASE * 3).try_into().ok();
            }
            self.streams
                .get_mut(&id)
                .into_iter()
                .for_each(|stream| stream.answer(answer.clone(), now, &mut self.random));
        }
    }
}
