//! What an operation has to look at, so that its set's `protect` holds.

use super::execution::Execution;
use crate::instance::Instance;
use crate::rollout::Rollout;
use crate::status::Action;

impl Execution {
    /// The resource types that a worker must see are not replaced in this instance's stack.
    pub fn protected_types(&self, instance: &Instance, rollout: &Rollout) -> Vec<String> {
        let is_update =
            matches!(self.action, Action::Create | Action::Update) && instance.holding.last_success().is_some();
        self.safeguard.resource_types.iter().filter(|_| is_update && !rollout.is_confirmed()).cloned().collect()
    }

    /// Whether its safeguard has to know how many stacks it deletes.
    pub fn counts_deletes(&self) -> bool {
        self.safeguard.limits_deletes() && self.action == Action::Delete && !self.retain_stacks
    }

    /// Whether its safeguard has to know what it does to each stack's resources.
    pub fn watches_resources(&self) -> bool {
        !self.safeguard.resource_types.is_empty() && !self.retain_stacks
    }
}
