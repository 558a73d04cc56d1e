//! `server`, `worker` and `dev`.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use stackfleet_control_plane::{Config, Server, ServerError};
use stackfleet_domain::Driver;
use stackfleet_worker::DriverConfig;
use tokio_util::sync::CancellationToken;

use crate::args::{DevArgs, Global, ServerArgs, ServingFlags, WorkerArgs};
use crate::client;
use crate::error::{Error, Result};
use crate::fleet::{DataDir, Fleet, Tenure};
use crate::output::{self, Report};
use crate::signals::Signals;

const DEFAULT_SERVER: &str = "http://127.0.0.1:7450";

pub async fn server(global: &Global, args: ServerArgs) -> Result<Report> {
    let mut signals = Signals::listen()?;
    let server =
        Server::open(config(global, args.database, args.default_driver, &args.serving)?).await.map_err(|error| {
            match error {
                ServerError::DatabaseUrl(_) => Error::refused(format!("--database: {error}")),
                _ => Error::failed(error),
            }
        })?;
    announce(global, server.address(), server.http_address())?;
    server.run(signals.next()).await.map_err(Error::failed)?;
    Ok(Report::nothing())
}

pub async fn dev(global: &Global, args: DevArgs) -> Result<Report> {
    let mut signals = Signals::listen()?;
    let data_dir = DataDir::new(&global.data_dir);
    let config = config(global, data_dir.database_url(), args.default_driver, &args.serving)?;
    let taken = || Error::refused(format!("another stackfleet is running in {}", data_dir.path().display()));
    let mut fleet = Fleet::start(&data_dir, data_dir.claim()?.ok_or_else(taken)?, config, Tenure::UntilStopped).await?;
    fleet.staff(args.workers)?;
    announce(global, fleet.address, fleet.http_address)?;
    output::note(format!(
        "Commands whose data folder is {} use this fleet. Press Ctrl-C to stop it.",
        data_dir.path().display()
    ));
    signals.next().await;
    fleet.shut_down(&mut signals).await?;
    Ok(Report::nothing())
}

fn config(global: &Global, database: String, default_driver: Driver, flags: &ServingFlags) -> Result<Config> {
    if let Some(address) = [flags.listen, flags.http_listen].iter().find(|address| !address.ip().is_loopback()) {
        return Err(Error::refused(format!(
            "cannot listen on {address}: callers are not authenticated, so only loopback is allowed"
        )));
    }
    let mut config = Config::new(database, flags.listen);
    config.http_listen = Some(flags.http_listen);
    config.default_driver = default_driver;
    config.allowed_urls = global.allowed_urls.clone();
    config.lease = Duration::from_secs(flags.lease_seconds);
    Ok(config)
}

/// A script that asked for port 0 learns the real one from this.
fn announce(global: &Global, grpc: SocketAddr, http: Option<SocketAddr>) -> Result<()> {
    let (grpc, http) = (format!("http://{grpc}"), http.map(|address| format!("http://{address}")).unwrap_or_default());
    let text = format!("Listening on {grpc} (gRPC) and {http} (HTTP).");
    Report::of(text, json!({ "grpc": grpc, "http": http })).print(global.output).map(drop)
}

pub async fn worker(global: &Global, args: WorkerArgs) -> Result<Report> {
    let mut signals = Signals::listen()?;
    let driver = |driver: &Driver| match driver {
        Driver::Local => DriverConfig::Local {
            root: args.local_root.clone().unwrap_or_else(|| DataDir::new(&global.data_dir).local_root()),
        },
        Driver::Heat => DriverConfig::Heat { endpoint: args.heat_endpoint.clone() },
        Driver::Noop => DriverConfig::Noop,
        Driver::CloudFormation => DriverConfig::CloudFormation { template_bucket: args.template_bucket.clone() },
    };
    let host_and_process =
        || format!("{}-{}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
    let config = stackfleet_worker::Config::new(
        client::endpoint(global.server.as_deref().unwrap_or(DEFAULT_SERVER))?,
        args.name.clone().unwrap_or_else(host_and_process),
        args.drivers.iter().map(driver).collect(),
        args.slots,
    );

    let drain = CancellationToken::new();
    let impatience = async {
        signals.next().await;
        drain.cancel();
        signals.next().await;
    };
    let orphaned = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
    tokio::select! {
        result = stackfleet_worker::run(config, drain.cancelled()) => result.map(|()| Report::nothing()).map_err(Error::refused),
        () = impatience => Err(Error::failed("stopped without draining; its tasks will be leased again")),
        _ = orphaned, if args.supervised => Ok(Report::nothing()),
    }
}
