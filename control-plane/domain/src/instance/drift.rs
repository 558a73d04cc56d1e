//! How stacks differ from what was deployed to them.

use serde::{Deserialize, Serialize};

/// Whether a stack differed from what was deployed to it, when it was last checked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum DriftStatus {
    #[default]
    NotChecked,
    InSync,
    Drifted,
}

/// What a check for drift found for one resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceDrift {
    pub logical_id: String,
    pub physical_id: String,
    pub type_name: String,
    pub status: ResourceDriftStatus,
    pub differences: Vec<Difference>,
}

/// Whether one resource still matches what was deployed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceDriftStatus {
    InSync,
    Modified,
    Deleted,
    NotChecked,
}

/// A property that has drifted. `expected` or `actual` is `None` if that side has no such property.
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
