//! End to end, through the real binary and real databases.

mod api;
mod bad_input;
mod embedded;
mod local_driver;
mod rollouts;
mod support;
mod tracing;
mod workers;
