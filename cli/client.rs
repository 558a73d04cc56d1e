//! Calls the control plane: the one that `--server` names, or the embedded one.

use std::path::PathBuf;
use std::time::Duration;

use stackfleet_control_plane::AllowedUrl;
use stackfleet_proto::v1::Scope;
use stackfleet_proto::v1::organization_service_client::OrganizationServiceClient;
use stackfleet_proto::v1::stack_set_service_client::StackSetServiceClient;
use stackfleet_proto::{MAX_MESSAGE_BYTES, trace};
use tokio::time::Instant;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};

use crate::args::Global;
use crate::error::{Error, Result};
use crate::fleet::{self, DataDir, Fleet, Tenure};
use crate::output;
use crate::signals::Signals;

/// How long to try a server that has never answered, and one that has.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Pings find a server that froze or vanished in the middle of a call.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub type Stub = StackSetServiceClient<Channel>;
pub type OrgStub = OrganizationServiceClient<Channel>;

/// The generated client of one service.
pub trait Service {
    fn on(channel: Channel) -> Self;
}

macro_rules! services {
    ($($stub:ty),*) => {$(
        impl Service for $stub {
            fn on(channel: Channel) -> Self {
                Self::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
            }
        }
    )*};
}
services!(Stub, OrgStub);

/// Connects at the first call, so that a command with bad input starts nothing.
pub struct Client {
    place: Place,
    scope: Scope,
    channel: Option<Channel>,
    has_answered: bool,
    failing_since: Option<Instant>,
}

enum Place {
    Remote(Box<Endpoint>),
    Embedded(Box<Embedded>),
}

struct Embedded {
    data_dir: DataDir,
    allowed_urls: Vec<AllowedUrl>,
    /// Present if this process is the host.
    fleet: Option<Fleet>,
    wants_workers: bool,
    has_said_so: bool,
}

pub fn endpoint(server: &str) -> Result<Endpoint> {
    let url = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    let endpoint = Endpoint::from_shared(url).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
    let endpoint = endpoint.ok_or_else(|| {
        Error::refused(format!("--server: {server:?} is not an address such as http://127.0.0.1:7450"))
    })?;
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_INTERVAL))
}

/// Whether the call may never have reached a working server, as opposed to being answered with an error.
fn is_transient(status: &Status) -> bool {
    status.code() == Code::Unavailable || std::error::Error::source(status).is_some()
}

impl Client {
    pub fn new(global: &Global) -> Result<Self> {
        let place = match global.server.as_deref().filter(|server| !server.is_empty()) {
            Some(server) => Place::Remote(Box::new(endpoint(server)?)),
            None => {
                let data_dir = DataDir::new(&global.data_dir);
                Place::Embedded(Box::new(Embedded {
                    data_dir,
                    allowed_urls: global.allowed_urls.clone(),
                    fleet: None,
                    wants_workers: false,
                    has_said_so: false,
                }))
            }
        };
        let scope = Scope {
            home_region: global.home_region.clone().unwrap_or_default(),
            call_as: global.call_as.map_or(0, i32::from),
            account: global.as_account.clone().unwrap_or_default(),
        };
        Ok(Self { place, scope, channel: None, has_answered: false, failing_since: None })
    }

    pub fn scope(&self) -> Option<Scope> {
        Some(self.scope.clone())
    }

    /// Where the local driver's stacks are, if that is known.
    pub fn local_root(&self) -> Option<PathBuf> {
        match &self.place {
            Place::Remote(_) => None,
            Place::Embedded(embedded) => Some(embedded.data_dir.local_root()),
        }
    }

    /// Whether operations go on after this command has ended.
    pub fn has_lasting_server(&self) -> bool {
        let Place::Embedded(embedded) = &self.place else { return true };
        let data_dir = &embedded.data_dir;
        embedded.fleet.is_none()
            && data_dir.host().is_some_and(|host| host.tenure == Tenure::UntilStopped)
            && matches!(data_dir.claim(), Ok(None))
    }

    /// Whether [`Client::want_workers`] would set going again whatever was left unfinished.
    pub fn would_resume(&self) -> bool {
        matches!(&self.place, Place::Embedded(embedded) if embedded.fleet.is_some() && !embedded.wants_workers)
    }

    /// Has the embedded fleet run workers, now and if this process becomes its host later.
    pub fn want_workers(&mut self) -> Result<()> {
        let Place::Embedded(embedded) = &mut self.place else { return Ok(()) };
        embedded.wants_workers = true;
        embedded.fleet.as_mut().map_or(Ok(()), |fleet| fleet.staff(fleet::WORKERS))
    }

    /// Repeats the call while the server cannot be reached, so `message` must be safe to repeat.
    pub async fn call<S: Service, Message: Clone, Reply>(
        &mut self,
        message: Message,
        rpc: impl AsyncFn(&mut S, Request<Message>) -> std::result::Result<Response<Reply>, Status>,
    ) -> Result<Reply> {
        loop {
            let mut request = Request::new(message.clone());
            let traceparent =
                trace::traceparent(&tracing::Span::current()).or_else(|| std::env::var("TRACEPARENT").ok());
            if let Some(traceparent) = traceparent.and_then(|text| text.parse().ok()) {
                request.metadata_mut().insert(trace::HEADER, traceparent);
            }
            let result = match self.connect().await? {
                Some(channel) => rpc(&mut S::on(channel), request).await,
                None => Err(Status::unavailable("its host is still starting")),
            };
            match result {
                Ok(response) => {
                    (self.has_answered, self.failing_since) = (true, None);
                    return Ok(response.into_inner());
                }
                Err(status) => self.recover(status).await?,
            }
        }
    }

    /// Succeeds if what failed with `status` is worth another try.
    pub async fn recover(&mut self, status: Status) -> Result<()> {
        if !is_transient(&status) {
            return Err(status.into());
        }
        let (server, patience) = match &self.place {
            Place::Remote(endpoint) => {
                (format!("the server at {}", endpoint.uri()), if self.has_answered { PATIENCE } else { FIRST_PATIENCE })
            }
            Place::Embedded(embedded) => (format!("the fleet in {}", embedded.data_dir.path().display()), PATIENCE),
        };
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= patience {
            let root_cause = std::iter::successors(std::error::Error::source(&status), |cause| cause.source()).last();
            let cause = root_cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
            return Err(Error::failed(format!("cannot reach {server}: {cause}")));
        }
        self.channel = None;
        tokio::time::sleep(RETRY_DELAY).await;
        Ok(())
    }

    async fn connect(&mut self) -> Result<Option<Channel>> {
        if self.channel.is_none() {
            let endpoint = match &mut self.place {
                Place::Remote(endpoint) => Some((**endpoint).clone()),
                Place::Embedded(embedded) => embedded.host_or_join().await?,
            };
            self.channel = endpoint.map(|endpoint| endpoint.connect_lazy());
        }
        Ok(self.channel.clone())
    }

    pub async fn close(self, signals: &mut Signals) -> Result<()> {
        drop(self.channel);
        let Place::Embedded(embedded) = self.place else { return Ok(()) };
        let Some(fleet) = embedded.fleet else { return Ok(()) };
        fleet.shut_down(signals).await
    }
}

impl Embedded {
    /// A command that joined another takes over here when that one ends.
    async fn host_or_join(&mut self) -> Result<Option<Endpoint>> {
        if self.fleet.is_none()
            && let Some(claim) = self.data_dir.claim()?
        {
            let fleet = self.fleet.insert(Fleet::for_command(&self.data_dir, claim, &self.allowed_urls).await?);
            fleet.staff(if self.wants_workers { fleet::WORKERS } else { 0 })?;
        }
        let Some(address) =
            self.fleet.as_ref().map(|fleet| fleet.address).or_else(|| Some(self.data_dir.host()?.address))
        else {
            return Ok(None);
        };
        if !std::mem::replace(&mut self.has_said_so, true) {
            let how = if self.fleet.is_some() { "started for this command" } else { "already running" };
            output::note(format!("Using the embedded fleet in {} ({how}).", self.data_dir.path().display()));
        }
        endpoint(&address.to_string()).map(Some)
    }
}
