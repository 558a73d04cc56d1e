//! What users ask for, and the life of the operation that does it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::admission::Circumstances;
use crate::auto_deployment::Movement;
use crate::ids::{AccountId, Digest, OperationKey, Region, Revision, StackId, UnitId};
use crate::plan::Plan;
use crate::preferences::Preferences;
use crate::refusal::Refusal;
use crate::rules::TargetRule;
use crate::settings::{AutoDeployment, PermissionModel};
use crate::stack_set::{SetPatch, StackSet};
use crate::target_spec::TargetSpec;
use crate::targets::{Grid, IfMissing, Targets};
use crate::values::ValueChanges;
use crate::waves::Wave;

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
    Preview,
}

impl Action {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::DetectDrift | Self::Preview)
    }
}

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

/// Stored as it arrives, checked at once, and resolved when its operation starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub change: Change,
    /// If empty, the set's defaults apply.
    pub preferences: Preferences,
    /// For this operation only, in place of the set's setting.
    pub disable_rollback: Option<bool>,
    /// Likewise.
    pub waves: Option<Vec<Wave>>,
    /// Only asks the drivers what the change would do.
    pub is_preview: bool,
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
    /// Without `to`, to the revision before the set's. With `only_from`, only if the set still has that one.
    Rollback {
        to: Option<Revision>,
        only_from: Option<Revision>,
    },
    Retry(Retry),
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

/// An operation's failed and cancelled targets, and what it wanted of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// The operation that is retried, if another has changed the set since.
    pub(crate) overtaken: Option<OperationKey>,
    pub(crate) action: Action,
    pub(crate) targets: Targets,
    pub(crate) overrides: Option<ValueChanges>,
    pub(crate) retain_stacks: bool,
}

impl Change {
    /// As the request named them, if it did.
    pub fn targets(&self) -> Option<&TargetSpec> {
        match self {
            Self::UpdateSet { targets, .. } => targets.as_ref(),
            Self::CreateInstances { targets, .. }
            | Self::UpdateInstances { targets, .. }
            | Self::DeleteInstances { targets, .. } => Some(targets),
            _ => None,
        }
    }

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
    pub fn new(change: Change) -> Self {
        Self { change, preferences: Preferences::default(), disable_rollback: None, waves: None, is_preview: false }
    }

    /// Makes this a retry of an operation that has ended. What it leaves open is as it was then.
    pub fn retrying(
        self,
        (overtaken, plan, preferences): (Option<OperationKey>, &Plan, &Preferences),
        unsuccessful: BTreeMap<Region, Vec<AccountId>>,
        order: &[Region],
    ) -> Result<Self, Refusal> {
        let invalid = |problem| Err(Refusal::invalid("operation", problem));
        if !matches!(plan.action, Action::Create | Action::Update | Action::Delete) {
            return invalid("only a create, an update or a delete can be retried; request this one again");
        } else if unsuccessful.is_empty() {
            return invalid("none of its targets failed or was cancelled");
        }
        let mut grids: Vec<_> = unsuccessful
            .into_iter()
            .map(|(region, accounts)| Grid::new(accounts, &[region], IfMissing::Ignore))
            .collect();
        grids.sort_by_key(|grid| order.iter().position(|region| grid.regions.contains(region)));
        let (overrides, retain_stacks) = (plan.overrides.clone(), plan.retain_stacks);
        Ok(Self {
            change: Change::Retry(Retry {
                overtaken,
                action: plan.action,
                targets: Targets::new(grids)?,
                overrides,
                retain_stacks,
            }),
            preferences: self.preferences.or(preferences),
            disable_rollback: self.disable_rollback.or(Some(plan.settings.disable_rollback)),
            waves: self.waves.or_else(|| Some(Wave::of_cohorts(&plan.cohorts))),
            ..self
        })
    }

    /// Someone who has not seen that the set went back by itself would deploy the failed release to all.
    pub fn check_default_revision(latest_change: &Self) -> Result<(), Refusal> {
        let Change::Rollback { only_from: Some(failed), .. } = latest_change.change else { return Ok(()) };
        let problem =
            format!("the set has already gone back from revision {}, which failed; name one with --revision", failed.0);
        Err(Refusal::invalid("revision", problem))
    }

    /// The earlier revision that it would give a set that has `latest`.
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

    /// `is_first` says that the set has no instances yet.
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

    /// `unfinished` counts the set's operations that are queued or running.
    pub fn check_queue(unfinished: usize) -> Result<(), Refusal> {
        Refusal::limit(unfinished + 1, MAX_QUEUED, "unfinished operations on one set")
    }
}
