//! A Stackfleet worker: it pulls tasks over one gRPC stream, and has a driver carry each out.
//!
//! It keeps nothing that matters. If it dies, its tasks are leased to another.

mod connection;
mod drift;
mod drivers;
mod executor;
mod holdings;
mod job;
mod lease;
mod secrets;
mod templates;

use tonic::transport::Endpoint;

pub use drivers::DriverConfig;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    pub server: Endpoint,
    /// Shown to people, beside the results that this worker reports.
    pub name: String,
    pub drivers: Vec<DriverConfig>,
    /// How many tasks it runs at once.
    pub slots: u32,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    #[error("the server refused this worker: {}", .0.message())]
    Refused(tonic::Status),
}

impl Config {
    pub fn new(server: Endpoint, name: String, drivers: Vec<DriverConfig>, slots: u32) -> Self {
        Self { server, name, drivers, slots }
    }
}

/// Works until `drain` completes and its tasks have been reported. It reconnects as often as it must.
pub async fn run(config: Config, drain: impl Future<Output = ()>) -> Result<(), WorkerError> {
    connection::Worker::new(config).run(drain).await
}
