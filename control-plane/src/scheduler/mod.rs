//! Moves operations forward: records outcomes, works out the windows and leases tasks to workers.
//!
//! [`engine`] does that one transaction at a time, and knows no channel or clock. [`runner`] feeds it.

mod adoption;
mod context;
mod dispatch;
mod ending;
pub(crate) mod engine;
mod fleet;
pub(crate) mod inputs;
pub(crate) mod launch;
mod ledger;
pub(crate) mod listing;
mod liveness;
mod protocol;
pub(crate) mod queueing;
mod recall;
mod runner;
pub(crate) mod spans;
#[cfg(test)]
mod tests;

pub(crate) use context::Release;
#[cfg(feature = "simulation")]
pub(crate) use protocol::Input;
pub(crate) use protocol::{Assignment, FromWorker, Hello, Task, ToWorker};
pub(crate) use runner::{Scheduler, announce_end};

/// The most instances that one statement, and one stored chunk of targets, deals with.
pub(crate) const CHUNK: usize = 1_000;
