//! How stacks differ from what was deployed to them.

use serde::{Deserialize, Serialize};

use crate::ids::Time;
use crate::operation::OperationStatus;
use crate::rollout::Rollout;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum DriftStatus {
    #[default]
    NotChecked,
    InSync,
    Drifted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceDrift {
    pub logical_id: String,
    pub physical_id: String,
    pub type_name: String,
    pub status: ResourceDriftStatus,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceDriftStatus {
    InSync,
    Modified,
    Deleted,
    NotChecked,
}

/// A side is absent if it has no such property.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub path: String,
    pub expected: Option<String>,
    pub actual: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DetectionStatus {
    InProgress,
    Completed,
    /// Some stacks could not be checked, within the tolerance.
    PartialSuccess,
    Failed,
    Stopped,
}

/// One run over a set. The four counts add up to its instances.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriftSummary {
    pub detection: DetectionStatus,
    pub drifted: u32,
    pub in_sync: u32,
    pub in_progress: u32,
    /// Those that were cancelled or skipped too.
    pub failed: u32,
    pub ended_at: Option<Time>,
}

impl ResourceDrift {
    pub(crate) fn has_drifted(&self) -> bool {
        matches!(self.status, ResourceDriftStatus::Modified | ResourceDriftStatus::Deleted)
    }
}

impl DriftSummary {
    pub fn of(rollout: &Rollout, status: OperationStatus, ended_at: Option<Time>) -> Self {
        let (counts, drifted) = (rollout.counts(rollout.lanes()), rollout.drifted());
        let detection = match status {
            OperationStatus::Succeeded if counts.failed == 0 => DetectionStatus::Completed,
            OperationStatus::Succeeded => DetectionStatus::PartialSuccess,
            OperationStatus::Failed => DetectionStatus::Failed,
            OperationStatus::Stopped => DetectionStatus::Stopped,
            OperationStatus::Queued
            | OperationStatus::Running
            | OperationStatus::Paused
            | OperationStatus::Stopping => DetectionStatus::InProgress,
        };
        let (in_progress, failed) =
            (counts.pending + counts.running, counts.failed + counts.cancelled + counts.skipped);
        Self { detection, drifted, in_sync: counts.succeeded - drifted, in_progress, failed, ended_at }
    }

    pub fn status(&self) -> DriftStatus {
        match (self.drifted, self.in_sync) {
            (1.., _) => DriftStatus::Drifted,
            (0, 1..) => DriftStatus::InSync,
            (0, 0) => DriftStatus::NotChecked,
        }
    }
}
