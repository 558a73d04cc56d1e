//! End to end, through the real binary and real databases.

mod api;
mod auto_deployment;
mod bad_input;
mod cloudformation;
mod drift_and_import;
mod embedded;
mod heat;
mod local_driver;
mod organization;
mod rollouts;
mod sticky;
mod support;
mod tracing;
mod urls;
mod workers;
