//! How the work on one instance ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackfleet_template::ResourceChange;

use super::drift::ResourceDrift;
use super::observed::ObservedStack;
use crate::values::Outputs;

const MAX_REASON_CHARS: usize = 2_048;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub reason: String,
    /// Absent if no stack was made or seen.
    pub stack_id: Option<String>,
    pub outputs: Outputs,
    pub inventory: Inventory,
    pub gate: Option<GateResult>,
    /// From a check for drift.
    pub drifts: Vec<ResourceDrift>,
    /// From a preview.
    pub changes: Vec<ResourceChange>,
    /// From an import.
    pub observed: Option<Box<ObservedStack>>,
}

/// What a stack held when a task left it, whether or not it succeeded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    pub resources: Vec<StackResource>,
    /// What the parameters that name a key in Parameter Store came to.
    pub resolved_values: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackResource {
    pub logical_id: String,
    pub physical_id: String,
    pub type_name: String,
    pub status: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateResult {
    pub status: GateStatus,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    Succeeded,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    /// A check for drift succeeded, and found some.
    Drifted,
    /// It succeeded with nothing to do, and nothing to record about the instance.
    Needless,
    Failed(Failure),
    /// Not attempted, and no charge against the tolerance.
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The work was tried, or may have been.
    Attempted,
    /// It was declined, and the stack is exactly as before.
    Declined,
    /// It was not tried, because only a delete may touch the instance.
    Inoperable,
    /// An import found the place taken. The instance that is there is none of its business.
    Occupied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ResultStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

impl Verdict {
    /// Whether a deployment that ends so leaves the stack as it should be. Absent if it leaves it as it was.
    pub fn leaves_intact(self) -> Option<bool> {
        match self {
            Self::Succeeded => Some(true),
            Self::Failed(Failure::Attempted) => Some(false),
            _ => None,
        }
    }
}

impl ResultStatus {
    /// Whether a target gets this status from an outcome. The others follow from the rollout.
    pub fn is_outcome(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Skipped)
    }
}

impl Outcome {
    pub fn new(verdict: Verdict, reason: &str) -> Self {
        Self {
            verdict,
            reason: storable(reason),
            stack_id: None,
            outputs: Outputs::new(),
            inventory: Inventory::default(),
            gate: None,
            drifts: Vec::new(),
            changes: Vec::new(),
            observed: None,
        }
    }

    pub fn with_stack(self, stack_id: &str, outputs: Outputs) -> Self {
        Self { stack_id: (!stack_id.is_empty()).then(|| storable(stack_id)), outputs, ..self }
    }

    pub fn with_drifts(self, drifts: Vec<ResourceDrift>) -> Self {
        let has_drifted = self.verdict == Verdict::Succeeded && drifts.iter().any(ResourceDrift::has_drifted);
        Self { verdict: if has_drifted { Verdict::Drifted } else { self.verdict }, drifts, ..self }
    }

    pub fn status(&self) -> ResultStatus {
        match self.verdict {
            Verdict::Succeeded | Verdict::Drifted | Verdict::Needless => ResultStatus::Succeeded,
            Verdict::Failed(_) => ResultStatus::Failed,
            Verdict::Skipped => ResultStatus::Skipped,
        }
    }
}

/// Text from a cloud is written in a batch with other outcomes, and one NUL would fail them all.
fn storable(text: &str) -> String {
    text.chars().take(MAX_REASON_CHARS).map(|character| if character.is_control() { ' ' } else { character }).collect()
}
