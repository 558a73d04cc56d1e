//! What a started operation does with each of its targets.

use serde::{Deserialize, Serialize};
use stackfleet_template::Template;

use crate::ids::Revision;
use crate::instance::{Instance, InstanceStatus};
use crate::operation::Action;
use crate::outcome::{Failure, Outcome, Verdict};
use crate::stack_set::Settings;
use crate::values::{ValueChanges, Values};

/// A task that has lost this many workers may be what kills them.
pub const MAX_ATTEMPTS: u32 = 5;

/// Fixed when the operation starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub action: Action,
    pub revision: Revision,
    pub settings: Settings,
    pub(crate) overrides: Option<ValueChanges>,
    pub retain_stacks: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    /// Store `overrides` on the instance, and send a worker `values` to lay over the set's.
    Run { overrides: Values, values: Values },
    /// The outcome is known without a worker.
    Settle(Outcome),
}

impl Plan {
    pub fn needs_workers(&self) -> bool {
        !self.retain_stacks
    }

    /// `attempt` counts from 1, and `template` is that of the plan's revision.
    pub fn work(&self, instance: &Instance, attempt: u32, template: &Template) -> Work {
        let settle = |verdict, reason: &str| Work::Settle(Outcome::new(verdict, reason));
        if self.retain_stacks {
            return settle(Verdict::Succeeded, "the stack was retained");
        }
        if attempt > MAX_ATTEMPTS {
            let reason = format!("outcome unknown: {MAX_ATTEMPTS} workers were lost while they ran this task");
            return settle(Verdict::Failed(Failure::Attempted), &reason);
        }
        if self.action != Action::Delete && instance.state.status == InstanceStatus::Inoperable {
            let reason = "the instance is inoperable; delete it again, or delete it and retain its stack";
            return settle(Verdict::Failed(Failure::Inoperable), reason);
        }
        let overrides = self.overrides_after(&instance.overrides, template);
        Work::Run { values: instance.placement.values.under(&overrides).declared_by(template), overrides }
    }

    /// Applying this twice gives the same as once, so a repeated attempt is safe.
    pub fn overrides_after(&self, stored: &Values, template: &Template) -> Values {
        match &self.overrides {
            Some(changes) => changes.apply(stored, template),
            None => stored.clone().declared_by(template),
        }
    }
}
