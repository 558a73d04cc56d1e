//! One replica: its listeners, its scheduler and its connections to the database.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use stackfleet_domain::Driver;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;

use crate::api;
use crate::catalog::Catalog;
use crate::fetch::{AllowedUrl, Fetcher};
use crate::scheduler::Scheduler;
use crate::service::Service;
use crate::store::{Store, StoreError};

/// Pings find a peer that vanished without closing its connection.
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// How long calls in progress get to finish when the server stops.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Has no `Debug`, because the database URL may hold a password.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// `sqlite://PATH` or `postgres://…`.
    pub database: String,
    pub listen: SocketAddr,
    pub http_listen: Option<SocketAddr>,
    /// For new sets that name none.
    pub default_driver: Driver,
    /// A silent worker's tasks go to others within this time plus its drivers' call timeout.
    pub lease: Duration,
    /// Where templates and lists may be fetched from.
    pub allowed_urls: Vec<AllowedUrl>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    #[error("cannot listen on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("{0}")]
    DatabaseUrl(String),
    #[error("{0}")]
    Database(Box<dyn std::error::Error + Send + Sync>),
    #[error("the server failed: {0}")]
    Serve(Box<dyn std::error::Error + Send + Sync>),
}

pub struct Server {
    config: Config,
    store: Store,
    grpc: TcpListener,
    http: Option<TcpListener>,
}

impl Config {
    pub fn new(database: String, listen: SocketAddr) -> Self {
        Self {
            database,
            listen,
            http_listen: None,
            default_driver: Driver::CloudFormation,
            lease: Duration::from_secs(30),
            allowed_urls: Vec::new(),
        }
    }
}

/// Replaces a port of 0 in `address` with the one that the system chose.
async fn listen(address: &mut SocketAddr) -> Result<TcpListener, ServerError> {
    let failed = |source| ServerError::Listen { address: *address, source };
    let listener = TcpListener::bind(*address).await.map_err(failed)?;
    *address = listener.local_addr().map_err(failed)?;
    Ok(listener)
}

impl Server {
    /// Binds the listeners, and opens the database and migrates it.
    pub async fn open(mut config: Config) -> Result<Self, ServerError> {
        let grpc = listen(&mut config.listen).await?;
        let http = match &mut config.http_listen {
            Some(address) => Some(listen(address).await?),
            None => None,
        };
        let store = Store::open(&config.database).await.map_err(|error| match error {
            StoreError::UnknownScheme | StoreError::InMemory => ServerError::DatabaseUrl(error.to_string()),
            _ => ServerError::Database(error.into()),
        })?;
        Ok(Self { config, store, grpc, http })
    }

    pub fn address(&self) -> SocketAddr {
        self.config.listen
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.config.http_listen
    }

    /// Serves until `shutdown` completes. Running operations go on when a server next runs.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), ServerError> {
        let Self { config, store, grpc, http } = self;
        let (stop, catalog) = (CancellationToken::new(), Catalog::new());
        let _stop_on_return = stop.drop_guard_ref();
        let (scheduler, scheduling) = Scheduler::new(store.clone(), catalog.clone(), config.lease, stop.clone());
        let service = Service {
            store: store.clone(),
            catalog,
            fetcher: Fetcher::new(&config.allowed_urls),
            scheduler,
            default_driver: config.default_driver,
            stop: stop.clone(),
        };

        let grpc = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .trace_fn(api::grpc::span)
            .add_routes(api::grpc::routes(&service).await)
            .serve_with_incoming_shutdown(TcpIncoming::from(grpc).with_nodelay(Some(true)), stop.cancelled());
        let http = async {
            let Some(listener) = http else { return Ok(()) };
            axum::serve(listener, api::http::routes()).with_graceful_shutdown(stop.clone().cancelled_owned()).await
        };
        let serving = async {
            tokio::try_join!(
                async { grpc.await.map_err(|error| ServerError::Serve(error.into())) },
                async { http.await.map_err(|error| ServerError::Serve(error.into())) },
                async { tokio::spawn(scheduling).await.map_err(|error| ServerError::Serve(error.into())) },
            )
        };
        let stopping = async {
            shutdown.await;
            stop.cancel();
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            result = serving => drop(result?),
            () = stopping => {}
        }
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, store.close()).await;
        Ok(())
    }
}
