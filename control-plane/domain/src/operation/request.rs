//! What users ask for, and the life of the operation that does it.

use serde::{Deserialize, Serialize};

use super::auto_deployment::Movement;
use super::retry::Retry;
use crate::access::PermissionModel;
use crate::ids::{Digest, OperationKey, Revision, StackId, UnitId};
use crate::refusal::Refusal;
use crate::set::{AutoDeployment, Circumstances, Preferences, SetPatch, StackSet, TargetRule, Wave};
use crate::status::Action;
use crate::targets::{TargetSpec, Targets};
use crate::values::ValueChanges;

const MAX_QUEUED: usize = 20_000;

/// What a user or auto-deployment asks for. It is checked at once, stored as it came, and resolved again when its
/// operation starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub change: Change,
    /// The operation's preferences. If they are empty, the set's defaults apply.
    pub preferences: Preferences,
    /// Replaces the set's `disable_rollback` setting, for this operation only.
    pub disable_rollback: Option<bool>,
    /// Replaces the set's waves, for this operation only.
    pub waves: Option<Vec<Wave>>,
    /// Only asks the drivers what the change would do.
    pub is_preview: bool,
}

/// What a request asks to be done to a set or its instances.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Changes the set and updates the instances in `targets`, or every instance if there are no targets.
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
    /// Deletes the instances outside a manifest's targets, if the operation `after` succeeds. `spared` holds the
    /// targets at submission: an account that has left them since is for auto-deployment to handle.
    Prune {
        rules: Vec<TargetRule>,
        spared: Targets,
        after: Option<OperationKey>,
    },
    DetectDrift,
    /// Returns the set to the revision `to`, or by default to the previous one. With `only_from`, it does so only if
    /// the set is still on that revision.
    Rollback {
        to: Option<Revision>,
        only_from: Option<Revision>,
    },
    Retry(Retry),
    /// Takes existing stacks into the set. With `defines_set`, the set gets its template and values from the one stack.
    Import {
        stacks: Vec<StackId>,
        units: Vec<UnitId>,
        defines_set: bool,
    },
    /// Auto-deployment deploys to the accounts that came under the set's rules. `Leave` is for those that left them.
    Join(Movement),
    Leave {
        movement: Movement,
        retain_stacks: bool,
    },
}

impl Change {
    /// The targets as the request named them, if it named any.
    pub fn targets(&self) -> Option<&TargetSpec> {
        match self {
            Self::UpdateSet { targets, .. } => targets.as_ref(),
            Self::CreateInstances { targets, .. }
            | Self::UpdateInstances { targets, .. }
            | Self::DeleteInstances { targets, .. } => Some(targets),
            _ => None,
        }
    }

    /// The change that applies a manifest. A rule that names OUs makes the set service-managed, with auto-deployment
    /// on, unless the patch says otherwise.
    pub fn apply(mut patch: SetPatch, rules: Vec<TargetRule>) -> Self {
        let names_units = rules.iter().any(|rule| !rule.audience.units.is_empty());
        patch.permission_model = PermissionModel::of_manifest(patch.permission_model, names_units);
        if names_units {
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
    pub fn new(change: Change) -> Self {
        Self { change, preferences: Preferences::default(), disable_rollback: None, waves: None, is_preview: false }
    }

    /// Refuses a rollback that names no revision, if the set's latest change was an automatic rollback. The previous
    /// revision is then the failed one, which the user would unknowingly deploy everywhere.
    pub fn check_default_revision(latest_change: &Self) -> Result<(), Refusal> {
        let Change::Rollback { only_from: Some(failed), .. } = latest_change.change else { return Ok(()) };
        let problem =
            format!("the set has already gone back from revision {}, which failed; name one with --revision", failed.0);
        Err(Refusal::invalid("revision", problem))
    }

    /// The revision that a rollback restores when the set is on `latest`, or `None` if this is no rollback.
    pub fn restores(&self, latest: Revision) -> Option<Revision> {
        let Change::Rollback { to, .. } = self.change else { return None };
        Some(to.unwrap_or(Revision(latest.0 - 1)))
    }

    /// The template that the set will have.
    pub fn template<'a>(&'a self, set: &'a StackSet, circumstances: &Circumstances<'a>) -> &'a Digest {
        let restored = self.restores(set.revision).and_then(|revision| circumstances.history.get(&revision));
        self.patch().and_then(|patch| patch.template.as_ref()).unwrap_or(&restored.unwrap_or(&set.definition).template)
    }

    /// Whether it creates or updates stacks, which is what drivers can preview.
    pub fn deploys(&self) -> bool {
        matches!(self.real_action(false), Action::Create | Action::Update)
    }

    /// Whether later requests must be checked against the set as this one will leave it.
    pub fn changes_set(&self) -> bool {
        !self.is_preview
            && matches!(self.change, Change::UpdateSet { .. } | Change::Apply { .. } | Change::Rollback { .. })
    }

    pub fn patch(&self) -> Option<&SetPatch> {
        match &self.change {
            Change::UpdateSet { patch, .. } | Change::Apply { patch, .. } => Some(patch),
            _ => None,
        }
    }

    /// The action of the request's operation. `is_first` says that the set has no instances yet.
    pub fn action(&self, is_first: bool) -> Action {
        if self.is_preview { Action::Preview } else { self.real_action(is_first) }
    }

    fn real_action(&self, is_first: bool) -> Action {
        match self.change {
            Change::Retry(Retry { action, .. }) => action,
            Change::Rollback { .. } => Action::Update,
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

    /// Refuses another operation if the set's queue is full. `unfinished` counts those that are queued or running.
    pub fn check_queue(unfinished: usize) -> Result<(), Refusal> {
        Refusal::limit(unfinished + 1, MAX_QUEUED, "unfinished operations on one set")
    }
}
