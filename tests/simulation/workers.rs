//! A real worker on a clock of its own, which stands still until the simulation moves it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use stackfleet_proto::v1::{FetchTemplateRequest, WorkRequest, WorkResponse};
use stackfleet_worker::simulation::{self, Link, Responses};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::cloud::Cloud;
use crate::user::TEMPLATE;

/// A worker's end of a new stream.
pub type Socket = (UnboundedReceiver<WorkRequest>, UnboundedSender<Result<WorkResponse, Status>>);

#[derive(Default)]
struct Sockets(Mutex<Vec<Socket>>);

#[async_trait]
impl Link for Sockets {
    async fn open(&self, requests: UnboundedReceiver<WorkRequest>) -> Result<Responses, Status> {
        let (sender, responses) = mpsc::unbounded_channel();
        self.0.lock().unwrap().push((requests, sender));
        Ok(Box::pin(UnboundedReceiverStream::new(responses)))
    }

    async fn fetch(&self, _: FetchTemplateRequest) -> Result<String, Status> {
        Ok(TEMPLATE.to_owned())
    }

    fn server(&self) -> String {
        "simulated".to_owned()
    }
}

/// Dropping it is a kill.
pub struct Worker {
    runtime: Runtime,
    /// The simulation's time and its own, when it started.
    birth: (Duration, Instant),
    sockets: Arc<Sockets>,
    process: JoinHandle<()>,
    pub drain: CancellationToken,
    pub frozen_until: Duration,
}

impl Worker {
    pub fn start(now: Duration, slots: u32, cloud: Cloud) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let (sockets, drain) = (Arc::new(Sockets::default()), CancellationToken::new());
        let working =
            simulation::run(("worker".to_owned(), slots), sockets.clone(), cloud, drain.clone().cancelled_owned());
        let process = runtime.spawn(async { working.await.unwrap() });
        Self {
            birth: (now, runtime.block_on(async { Instant::now() })),
            runtime,
            sockets,
            process,
            drain,
            frozen_until: now,
        }
    }

    pub fn has_exited(&self) -> bool {
        self.process.is_finished()
    }

    /// Lets it do all that it can by `now`. Returns the streams that it has opened.
    pub fn run_to(&mut self, now: Duration) -> Vec<Socket> {
        if now >= self.frozen_until {
            self.runtime.block_on(async {
                tokio::time::advance((self.birth.1 + (now - self.birth.0)).duration_since(Instant::now())).await;
                // A paused clock moves on only once every task is idle.
                tokio::time::sleep(Duration::from_millis(1)).await;
            });
        }
        std::mem::take(&mut self.sockets.0.lock().unwrap())
    }
}
