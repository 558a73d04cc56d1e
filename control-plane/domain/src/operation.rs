//! What users ask for, and the life of the operation that does it.

use serde::{Deserialize, Serialize};

use crate::auto_deployment::Movement;
use crate::ids::{Digest, OperationId, OperationKey, StackId, UnitId};
use crate::preferences::Preferences;
use crate::refusal::Refusal;
use crate::rules::TargetRule;
use crate::settings::{AutoDeployment, PermissionModel};
use crate::stack_set::SetPatch;
use crate::target_spec::TargetSpec;
use crate::targets::Targets;
use crate::values::ValueChanges;

const MAX_QUEUED: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Action {
    Create,
    Update,
    Delete,
    DetectDrift,
    Import,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum OperationStatus {
    Queued,
    Running,
    Stopping,
    Stopped,
    Succeeded,
    Failed,
}

impl OperationStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Succeeded | Self::Failed)
    }

    /// What a request to stop makes of an operation. Work in flight is never interrupted.
    pub fn on_stop(self, id: &OperationId) -> Result<Self, Refusal> {
        match self {
            Self::Queued => Ok(Self::Stopped),
            Self::Running | Self::Stopping => Ok(Self::Stopping),
            status => Err(Refusal::OperationEnded { id: id.clone(), status }),
        }
    }
}

/// Stored as it arrives, checked at once, and resolved when its operation starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub change: Change,
    /// If empty, the set's defaults apply.
    pub preferences: Preferences,
    /// For this operation only, in place of the set's setting.
    pub disable_rollback: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// With no targets, every instance is updated.
    UpdateSet {
        patch: SetPatch,
        targets: Option<TargetSpec>,
    },
    /// Converges on a manifest.
    Apply {
        patch: SetPatch,
        rules: Vec<TargetRule>,
    },
    CreateInstances {
        targets: TargetSpec,
        overrides: Option<ValueChanges>,
    },
    UpdateInstances {
        targets: TargetSpec,
        overrides: Option<ValueChanges>,
    },
    DeleteInstances {
        targets: TargetSpec,
        retain_stacks: bool,
    },
    /// Deletes the instances outside a manifest's targets, if the operation `after` succeeds. `spared`
    /// were the targets at submission: an account that has left since is auto-deployment's business.
    Prune {
        rules: Vec<TargetRule>,
        spared: Targets,
        after: Option<OperationKey>,
    },
    DetectDrift,
    /// With `defines_set`, the set takes its template and values from the one stack.
    Import {
        stacks: Vec<StackId>,
        units: Vec<UnitId>,
        defines_set: bool,
    },
    /// This and the next are auto-deployment's.
    Join(Movement),
    Leave {
        movement: Movement,
        retain_stacks: bool,
    },
}

impl Change {
    /// A rule that names units makes the set service-managed, with auto-deployment on, unless the patch says otherwise.
    pub fn apply(mut patch: SetPatch, rules: Vec<TargetRule>) -> Self {
        if rules.iter().any(|rule| !rule.audience.units.is_empty()) {
            patch.permission_model.get_or_insert(PermissionModel::ServiceManaged);
            patch.auto_deployment.get_or_insert(AutoDeployment { is_enabled: true, retain_stacks: false });
        }
        Self::Apply { patch, rules }
    }

    pub fn movement(&self) -> Option<&Movement> {
        match self {
            Self::Join(movement) | Self::Leave { movement, .. } => Some(movement),
            _ => None,
        }
    }
}

impl Request {
    /// The template that the request brings, if it does not use the set's.
    pub fn template(&self) -> Option<&Digest> {
        self.patch()?.template.as_ref()
    }

    pub fn patch(&self) -> Option<&SetPatch> {
        match &self.change {
            Change::UpdateSet { patch, .. } | Change::Apply { patch, .. } => Some(patch),
            _ => None,
        }
    }

    /// `is_first` says that the set has no instances yet.
    pub fn action(&self, is_first: bool) -> Action {
        match self.change {
            Change::CreateInstances { .. } | Change::Join(Movement { has_newcomers: true, .. }) => Action::Create,
            Change::Apply { .. } if is_first => Action::Create,
            Change::UpdateSet { .. } | Change::Apply { .. } | Change::UpdateInstances { .. } | Change::Join(_) => {
                Action::Update
            }
            Change::DeleteInstances { .. } | Change::Prune { .. } | Change::Leave { .. } => Action::Delete,
            Change::DetectDrift => Action::DetectDrift,
            Change::Import { .. } => Action::Import,
        }
    }

    /// `unfinished` counts the set's operations that are queued or running.
    pub fn check_queue(unfinished: usize) -> Result<(), Refusal> {
        Refusal::limit(unfinished + 1, MAX_QUEUED, "unfinished operations on one set")
    }
}
