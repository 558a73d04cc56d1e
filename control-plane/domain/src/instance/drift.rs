//! How stacks differ from what was deployed to them.

use serde::{Deserialize, Serialize};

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

impl ResourceDrift {
    pub(crate) fn has_drifted(&self) -> bool {
        matches!(self.status, ResourceDriftStatus::Modified | ResourceDriftStatus::Deleted)
    }
}
