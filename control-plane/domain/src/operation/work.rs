//! What one attempt does with one instance: run a task on a worker, or settle it at once.

use stackfleet_template::Template;

use super::execution::Execution;
use crate::access::PermissionModel;
use crate::ids::StackId;
use crate::instance::{Failure, Instance, InstanceStatus, Outcome, Verdict};
use crate::organization::Organization;
use crate::status::Action;
use crate::values::Values;

/// A task fails after losing this many workers, since it may be what kills them.
pub const MAX_ATTEMPTS: u32 = 5;

/// From this attempt on, a worker gets one such task at a time, so that a task that kills workers does not take the
/// other suspects with it. One lost worker is no evidence, and its tasks should start again together.
pub const SUSPECT_ATTEMPT: u32 = 3;

/// One attempt at one of an operation's targets.
pub struct Attempt<'a> {
    pub instance: &'a Instance,
    /// The attempt's number, from 1. It rises only when a worker is lost.
    pub number: u32,
    /// The template of the revision that [`Execution::revision_for`] gives for the instance.
    pub template: &'a Template,
    /// What the parameters that take other sets' outputs come to now, or why one cannot be read.
    pub inputs: Result<Values, String>,
    pub organization: Option<&'a Organization>,
}

/// What one attempt does: run a task on a worker, or settle the target at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    /// Store `overrides` and `inputs` on the instance, and send a worker `values` to lay over the revision's.
    /// `overrides` includes any that the template does not declare. Those are dropped only once the task succeeds, so
    /// that a rollback still finds them.
    Run { stack_name: String, overrides: Values, inputs: Values, values: Values, is_current: bool },
    /// The outcome is known without a worker.
    Settle(Outcome),
}

impl Execution {
    /// Decides what one attempt does with its instance.
    pub fn work(&self, attempt: Attempt<'_>) -> Work {
        let Attempt { instance, number: attempt, template, inputs, organization } = attempt;
        if let Some((verdict, reason)) = self.known_outcome(instance, attempt, organization) {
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

    /// The verdict and its reason, if they are known without asking a worker.
    fn known_outcome(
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
}
