//! The driver for load tests.

use std::time::Duration;

use async_trait::async_trait;

use super::Driver;
use crate::job::{Deployed, Failure, Job};

pub(super) struct Noop;

#[async_trait]
impl Driver for Noop {
    fn call_timeout(&self) -> Duration {
        Duration::ZERO
    }

    async fn apply(&self, _: &Job) -> Result<Deployed, Failure> {
        Ok(Deployed::default())
    }

    async fn delete(&self, _: &Job) -> Result<(), Failure> {
        Ok(())
    }
}
