//! The second operation of `apply --prune`, which deletes the instances outside a manifest's targets.

use super::request::{Change, Request};
use crate::ids::{OperationId, OperationKey};
use crate::refusal::Refusal;
use crate::set::StackSet;
use crate::status::OperationStatus;
use crate::targets::Targets;

impl Request {
    /// The prune that goes with this manifest, or `None` if this is no manifest. It starts once the operation `after`
    /// has succeeded. It has the manifest's preferences and allowance, and no waves. `before` is the set as it was.
    pub fn prune(&self, spared: Targets, after: Option<OperationKey>, before: Option<&StackSet>) -> Option<Self> {
        let Change::Apply { rules, .. } = &self.change else { return None };
        Some(Self {
            preferences: self.preferences.clone(),
            disable_rollback: self.disable_rollback,
            allowance: self.allowance,
            earlier_protect: before.map(|set| set.settings.protect.clone()).unwrap_or_default(),
            ..Self::new(Change::Prune { rules: rules.clone(), spared, after })
        })
    }

    /// The operation that must succeed before this one may delete anything.
    pub fn prune_prerequisite(&self) -> Option<OperationKey> {
        if let Change::Prune { after, .. } = self.change { after } else { None }
    }
}

/// Refuses a prune whose prerequisite, the operation `id`, ended with any `status` but success.
pub fn check_prune_prerequisite(id: &OperationId, status: OperationStatus) -> Result<(), Refusal> {
    if status == OperationStatus::Succeeded {
        return Ok(());
    }
    Err(Refusal::invalid("prune", format!("nothing was deleted, because operation {id} ended as {status}")))
}
