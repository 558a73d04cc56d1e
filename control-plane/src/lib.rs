//! Stackfleet's control plane. [`Server`] is all that there is to use.
//!
//! A request flows one way: `api` translates it, `service` has the domain crate decide on it and the
//! `store` commit it, and the `scheduler` hands its tasks to workers and records their outcomes.

mod api;
mod catalog;
mod clock;
mod error;
mod fetch;
mod scheduler;
mod server;
mod service;
mod store;

pub use fetch::AllowedUrl;
pub use server::{Config, Server, ServerError};
