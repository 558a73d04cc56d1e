//! What a started operation does with each of its targets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackfleet_template::Template;

use crate::definition::Definition;
use crate::ids::{AccountId, Region, Revision, SetName, StackId};
use crate::instance::{Instance, InstanceStatus};
use crate::operation::{Action, Change, Request};
use crate::organization::Organization;
use crate::outcome::{Failure, Outcome, Verdict};
use crate::rollout::Rollout;
use crate::selection::Choice;
use crate::settings::{PermissionModel, Settings};
use crate::values::{ValueChanges, Values};
use crate::waves::Cohort;

/// A task that has lost this many workers may be what kills them.
pub const MAX_ATTEMPTS: u32 = 5;
/// From this attempt on, a worker gets one such task at a time, so that the innocent do not share the
/// fate of the guilty. One lost worker is no evidence, and its tasks should start again together.
pub const SUSPECT_ATTEMPT: u32 = 3;

/// Fixed when the operation starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub action: Action,
    pub revision: Revision,
    pub settings: Settings,
    pub(crate) overrides: Option<ValueChanges>,
    pub retain_stacks: bool,
    /// By account, then region.
    pub(crate) imports: Vec<StackId>,
    /// Accounts in which another set had to succeed first, and did not.
    pub held_back: BTreeMap<AccountId, SetName>,
    /// Empty if it has no waves.
    pub cohorts: Vec<Cohort>,
    /// In a preview: the definition that the set would have. It is no revision.
    pub draft: Option<Definition>,
    /// The revision to return to if the tolerance is exceeded.
    pub(crate) fallback: Option<Revision>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    /// Store `overrides` and `inputs` on the instance, and send a worker `values` to lay over the revision's.
    /// Overrides that the template lacks are among them. They go once the task succeeds, so that a rollback finds them.
    Run { stack_name: String, overrides: Values, inputs: Values, values: Values, is_current: bool },
    /// The outcome is known without a worker.
    Settle(Outcome),
}

impl Plan {
    pub fn changes_overrides(&self) -> bool {
        self.overrides.is_some()
    }

    pub fn needs_workers(&self) -> bool {
        !self.retain_stacks
    }

    pub(crate) fn set_imports(&mut self, stacks: &[StackId]) {
        self.imports = stacks.to_vec();
        self.imports.sort_by_cached_key(|stack| (stack.account(), stack.region()));
    }

    /// The stack that an import takes in there.
    pub fn import_at(&self, account: &AccountId, region: &Region) -> Option<&StackId> {
        let index = self.imports.partition_point(|stack| (&stack.account(), &stack.region()) < (account, region));
        self.imports.get(index).filter(|stack| stack.account() == *account && stack.region() == *region)
    }

    /// The revision that the work on an instance is about. Drift is measured against what it was given.
    pub fn revision_for(&self, instance: &Instance) -> Revision {
        instance.deployed_revision.filter(|_| self.action == Action::DetectDrift).unwrap_or(self.revision)
    }

    /// A preview stores nothing, and has nothing to ask about a stack that does not exist.
    pub fn narrow(&self, choice: Choice, instance: Option<&Instance>) -> Choice {
        match self.action {
            Action::Preview if choice.is_target() && instance.is_some_and(|one| one.deployed_revision.is_some()) => {
                Choice::Include
            }
            Action::Preview => Choice::Leave,
            _ => choice,
        }
    }

    /// What is to follow an operation that has ended so.
    pub fn sequel(&self, rollout: &Rollout) -> Option<Request> {
        let to = self.fallback.filter(|_| rollout.has_exceeded_tolerance())?;
        Some(Request::new(Change::Rollback { to: Some(to), only_from: Some(self.revision) }))
    }

    /// All the explicit values that an instance would be deployed with.
    pub fn values_for(&self, instance: &Instance, definition: &Definition, template: &Template) -> Values {
        definition
            .values
            .under(&instance.placement.values)
            .under(&self.overrides_after(&instance.overrides, template))
            .declared_by(template)
    }

    /// Whether its work needs the outputs of other sets as they are now.
    pub fn takes_inputs(&self) -> bool {
        matches!(self.action, Action::Create | Action::Update | Action::Preview)
    }

    /// `attempt` counts from 1, and `template` is that of [`Plan::revision_for`]. `inputs` are those
    /// that [`Plan::values_for`] comes to.
    pub fn work(
        &self,
        instance: &Instance,
        attempt: u32,
        (template, inputs): (&Template, Result<Values, String>),
        organization: Option<&Organization>,
    ) -> Work {
        if let Some((verdict, reason)) = self.foregone(instance, attempt, organization) {
            return Work::Settle(Outcome::new(verdict, &reason));
        }
        let inputs = match inputs
            .and_then(|inputs| inputs.check_each(template).map(|()| inputs).map_err(|refusal| refusal.to_string()))
        {
            _ if !self.takes_inputs() => instance.inputs.clone(),
            Ok(inputs) => inputs,
            Err(reason) => return Work::Settle(Outcome::new(Verdict::Failed(Failure::Declined), &reason)),
        };
        let (overrides, values) = match self.action {
            Action::DetectDrift => (instance.overrides.clone(), instance.deployed_values.clone()),
            _ => {
                let overrides = self.overrides_after(&instance.overrides, template);
                (
                    instance.overrides.undeclared_by(template).under(&overrides),
                    instance.placement.values.under(&overrides),
                )
            }
        };
        let stack_name =
            self.import_at(&instance.account, &instance.region).map_or(instance.stack_name.as_str(), StackId::name);
        let values = values.declared_by(template);
        let has_these = instance.deployed_revision == Some(self.revision)
            && instance.deployed_values.clone().declared_by(template) == values
            && instance.inputs == inputs;
        Work::Run {
            stack_name: stack_name.to_owned(),
            overrides,
            values: values.under(&inputs).declared_by(template),
            inputs,
            is_current: has_these && self.action != Action::Preview && instance.state.status == InstanceStatus::Current,
        }
    }

    fn foregone(
        &self,
        instance: &Instance,
        attempt: u32,
        organization: Option<&Organization>,
    ) -> Option<(Verdict, String)> {
        let Instance { account, region, .. } = instance;
        let failed = |failure, reason: String| Some((Verdict::Failed(failure), reason));
        if self.retain_stacks {
            return Some((Verdict::Succeeded, "the stack was retained".to_owned()));
        }
        if let (Some(own), Some(stack)) = (&instance.stack_id, self.import_at(account, region)) {
            return match stack.as_str() == own {
                true => Some((Verdict::Needless, "the stack is in the set already".to_owned())),
                false => failed(Failure::Occupied, "the set has another stack in this account and region".to_owned()),
            };
        }
        if attempt > MAX_ATTEMPTS {
            return failed(
                Failure::Attempted,
                format!("outcome unknown: {MAX_ATTEMPTS} workers were lost while they ran this task"),
            );
        }
        if let Some(organization) = organization {
            let needs_membership =
                self.settings.permission_model == PermissionModel::ServiceManaged && self.action != Action::Delete;
            if organization.is_suspended(account) {
                return Some((Verdict::Skipped, "the account is suspended".to_owned()));
            } else if needs_membership && organization.target(account).is_none() {
                return Some((Verdict::Skipped, "the account has left the organization".to_owned()));
            }
        }
        if let Some(other) = self.held_back.get(account) {
            return failed(
                Failure::Declined,
                format!("the stack set {other} had to go first in this account, and did not succeed"),
            );
        }
        match self.action {
            Action::Create | Action::Update | Action::Preview
                if instance.state.status == InstanceStatus::Inoperable =>
            {
                failed(
                    Failure::Inoperable,
                    "the instance is inoperable; delete it again, or delete it and retain its stack".to_owned(),
                )
            }
            Action::DetectDrift if instance.deployed_revision.is_none() => {
                failed(Failure::Declined, "it has never been deployed".to_owned())
            }
            _ => None,
        }
    }

    /// Applying this twice gives the same as once, so a repeated attempt is safe.
    pub fn overrides_after(&self, stored: &Values, template: &Template) -> Values {
        match &self.overrides {
            Some(changes) => changes.apply(stored, template),
            None => stored.clone().declared_by(template),
        }
    }
}
