//! The database, which is the only truth. Each module here owns the statements of one table or two.
//!
//! Writes are serial: on both databases a write transaction holds one lock from its start to its
//! commit, across all replicas. So it sees everything that was committed before it, and nothing
//! else needs locking. In return each must be short, and work on many instances goes in chunks.

mod column;
mod database;
pub(crate) mod events;
pub(crate) mod instances;
pub(crate) mod leases;
pub(crate) mod operations;
pub(crate) mod organization;
pub(crate) mod queue;
pub(crate) mod results;
pub(crate) mod rollouts;
pub(crate) mod sessions;
pub(crate) mod sets;
mod sql;
pub(crate) mod targets;
pub(crate) mod templates;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use database::{Store, Transaction};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database URL must start with sqlite:// or postgres://")]
    UnknownScheme,
    #[error("the database must be a file: one in memory would lose every operation")]
    InMemory,
    #[error("database: {0}")]
    Database(#[from] sqlx::Error),
    #[error("cannot bring the database's schema up to date: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("the database holds something that this version cannot read: {0}")]
    Unreadable(String),
}

pub(crate) type Result<T> = std::result::Result<T, StoreError>;
