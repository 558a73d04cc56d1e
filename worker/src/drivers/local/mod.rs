//! Rehearses a rollout with no cloud: a stack is a folder, and each resource a file in it.

mod deployment;
mod folder;
mod inspection;
mod records;
mod test_resource;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use stackfleet_proto::v1::{ResourceChange, ResourceDrift};

use self::deployment::Deployment;
use self::folder::Folder;
use super::Driver;
use crate::job::{Deployed, Failure, Job, Observed};

pub(super) struct Local {
    root: PathBuf,
}

impl Local {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }
}

#[async_trait]
impl Driver for Local {
    fn call_timeout(&self) -> Duration {
        Duration::from_secs(1)
    }

    async fn apply(&self, job: &Job) -> Result<Deployed, Failure> {
        Deployment::new(job, Folder::open(&self.root, job).await?)?.apply().await
    }

    async fn delete(&self, job: &Job) -> Result<(), Failure> {
        Deployment::new(job, Folder::open(&self.root, job).await?)?.delete().await
    }

    async fn detect_drift(&self, job: &Job) -> Result<Vec<ResourceDrift>, Failure> {
        inspection::detect_drift(job, &Folder::open(&self.root, job).await?)
    }

    async fn preview(&self, job: &Job) -> Result<Vec<ResourceChange>, Failure> {
        inspection::preview(job, &Folder::open(&self.root, job).await?)
    }

    async fn observe(&self, job: &Job) -> Result<Observed, Failure> {
        inspection::observe(&Folder::open(&self.root, job).await?)
    }
}
