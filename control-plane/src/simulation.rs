//! The real scheduler, store and services, with a simulation in the place of the network and the clock.

use std::time::Duration;

use stackfleet_domain::access::{Principal, Role};
use stackfleet_domain::ids::Time;
use stackfleet_proto::v1::{WorkRequest, WorkResponse, work_request};
use tonic::service::Routes;

use crate::api::grpc::{self, workers};
use crate::cache::Caches;
use crate::scheduler::step::Stepper;
use crate::scheduler::{FromWorker, Input};
use crate::service::Service;
use crate::store::Store;
use crate::store::sessions::SessionId;

/// A stream's number, and a message on it or else its end.
pub type Traffic<Message> = Vec<(i64, Option<Message>)>;

#[derive(Clone)]
pub struct Database(Store);

/// Dropping it is a crash.
pub struct Replica {
    stepper: Stepper,
    /// What its clients call.
    pub routes: Routes,
}

impl Database {
    pub async fn open(url: &str) -> Self {
        Self(Store::open(url, None).await.expect("the simulation's database opens"))
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}

impl Replica {
    pub fn start(Database(store): &Database, lease: Duration) -> Self {
        let caches = Caches::new();
        let routes = grpc::routes(&Service::unscheduled(store.clone(), caches.clone()));
        Self { stepper: Stepper::new(store.clone(), caches, lease), routes }
    }

    /// Also returns whether there is more to do. `tick` is the time since the last one.
    pub async fn step(
        &mut self,
        traffic: Traffic<WorkRequest>,
        tick: Option<Duration>,
        now: Time,
    ) -> (Traffic<WorkResponse>, bool) {
        let input = |(stream, request): (i64, Option<WorkRequest>)| {
            let message = match request.and_then(|request| request.message) {
                None => FromWorker::Disconnected,
                Some(work_request::Message::Hello(hello)) => {
                    FromWorker::Hello(workers::hello(&Principal::built_in("worker", Role::Worker), hello).ok()?)
                }
                Some(other) => workers::from_worker(other)?,
            };
            Some(Input::Worker(SessionId(stream), message))
        };
        let inputs = traffic.into_iter().filter_map(input).chain(tick.map(Input::Tick)).collect();
        let effects = self.stepper.step(inputs, now).await.expect("a step fails only if the database does");
        let sent = effects.messages.into_iter().flat_map(|(session, message)| {
            workers::to_worker(message)
                .into_iter()
                .map(move |message| (session.0, Some(WorkResponse { message: Some(message) })))
        });
        (sent.chain(effects.closed.into_iter().map(|session| (session.0, None))).collect(), effects.has_more)
    }
}
