//! What an operation does, and where it stands. Refusals, instances and rollouts all speak of these.

use serde::{Deserialize, Serialize};

/// What an operation does to its targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Action {
    Create,
    Update,
    Delete,
    DetectDrift,
    Import,
    Preview,
}

impl Action {
    /// The actions that look at stacks and change none.
    pub const READ_ONLY: [Self; 2] = [Self::DetectDrift, Self::Preview];

    pub fn is_read_only(self) -> bool {
        Self::READ_ONLY.contains(&self)
    }
}

/// Where an operation stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum OperationStatus {
    Queued,
    Running,
    Paused,
    Stopping,
    Stopped,
    Succeeded,
    Failed,
}

impl OperationStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Succeeded | Self::Failed)
    }
}
