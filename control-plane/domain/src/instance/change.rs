//! What an outcome does to an instance's record, and so what counts as deployed.

use serde::{Deserialize, Serialize};

use super::drift::{DriftStatus, ResourceDrift};
use super::outcome::{Failure, Inventory, Outcome, ResultStatus, Verdict};
use super::state::{DetailedStatus, Instance, InstanceStatus};
use crate::ids::{Revision, Time};
use crate::status::Action;
use crate::values::{Outputs, Values};

/// What an operation does to an instance's record. `None` keeps what is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstanceChange {
    Update {
        status: Option<InstanceStatus>,
        detail: DetailedStatus,
        deployed_revision: Option<Revision>,
    },
    /// The instance was checked for drift. Its other statuses stay.
    Checked(DriftStatus),
    /// The record only notes that the operation has reached the instance.
    Visited,
    Remove,
    Nothing,
}

impl InstanceChange {
    /// The change that a task's verdict makes. `revision` is the one that the operation deploys.
    pub fn after(action: Action, revision: Revision, verdict: Verdict) -> Self {
        use {DetailedStatus as Detail, InstanceStatus as Status};
        let update = |status, detail| Self::Update { status, detail, deployed_revision: None };
        match (action, verdict) {
            (Action::Preview, _) => Self::Nothing,
            (Action::DetectDrift, Verdict::Succeeded) => Self::Checked(DriftStatus::InSync),
            (Action::DetectDrift, Verdict::Drifted) => Self::Checked(DriftStatus::Drifted),
            (Action::DetectDrift, Verdict::Skipped) => update(None, Detail::SkippedSuspendedAccount),
            (Action::DetectDrift, _)
            | (_, Verdict::Drifted | Verdict::Needless | Verdict::Failed(Failure::Occupied)) => Self::Visited,
            // The instance has no stack of its own, and an update must not create one beside the stack that was to be
            // imported.
            (Action::Import, Verdict::Failed(_)) => update(Some(Status::Inoperable), Detail::FailedImport),
            (Action::Import, Verdict::Skipped) => update(Some(Status::Inoperable), Detail::SkippedSuspendedAccount),
            (Action::Delete, Verdict::Succeeded) => Self::Remove,
            (Action::Delete, Verdict::Failed(Failure::Attempted)) => {
                update(Some(Status::Inoperable), Detail::Inoperable)
            }
            (Action::Delete, Verdict::Skipped) => update(None, Detail::SkippedSuspendedAccount),
            (_, Verdict::Succeeded) => Self::Update {
                status: Some(Status::Current),
                detail: Detail::Succeeded,
                deployed_revision: Some(revision),
            },
            (_, Verdict::Failed(Failure::Inoperable)) => update(None, Detail::Inoperable),
            (_, Verdict::Failed(_)) => update(Some(Status::Outdated), Detail::Failed),
            (_, Verdict::Skipped) => update(Some(Status::Outdated), Detail::SkippedSuspendedAccount),
        }
    }

    pub fn deploys(&self) -> bool {
        matches!(self, Self::Update { deployed_revision: Some(_), .. })
    }

    /// The change for a target that has no outcome, because it is pending, running or cancelled.
    pub fn without_outcome(action: Action, result: ResultStatus, instance: &Instance) -> Self {
        let detail = match result {
            ResultStatus::Pending => DetailedStatus::Pending,
            ResultStatus::Running => DetailedStatus::Running,
            _ => DetailedStatus::Cancelled,
        };
        let status = match action {
            Action::Preview => return Self::Nothing,
            Action::DetectDrift => return Self::Visited,
            Action::Import if instance.stack_id.is_some() => return Self::Visited,
            Action::Import if detail == DetailedStatus::Cancelled => Some(InstanceStatus::Inoperable),
            _ if action == Action::Delete || instance.state.status == InstanceStatus::Inoperable => None,
            _ => Some(InstanceStatus::Outdated),
        };
        Self::Update { status, detail, deployed_revision: None }
    }
}

/// The values that a task gives its stack on top of those of its revision.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskValues {
    pub rule_values: Values,
    pub overrides: Values,
}

/// What a stack holds after a task that succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deployed {
    pub revision: Revision,
    pub values: TaskValues,
    pub outputs: Outputs,
}

/// A new state for an instance's record. A field that is `None` keeps what is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateUpdate {
    pub status: Option<InstanceStatus>,
    pub detail: DetailedStatus,
    pub reason: String,
    pub stack_id: Option<String>,
    pub inventory: Option<Inventory>,
    pub is_intact: Option<bool>,
    pub deployed: Option<Deployed>,
}

/// An [`InstanceChange`] with all the data that has to be stored for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecordChange {
    Update(StateUpdate),
    Checked { status: DriftStatus, at: Time, resources: Vec<ResourceDrift> },
    Visited,
    Remove,
    Nothing,
}

impl RecordChange {
    /// `values` are those that the task was sent with. They and the outputs count only if it deployed.
    pub fn new(change: InstanceChange, outcome: Outcome, values: TaskValues, now: Time) -> Self {
        let Outcome { verdict, reason, stack_id, outputs, inventory, drifts, .. } = outcome;
        match change {
            InstanceChange::Update { status, detail, deployed_revision } => Self::Update(StateUpdate {
                status,
                detail,
                reason,
                stack_id,
                inventory: Some(inventory).filter(|inventory| *inventory != Inventory::default()),
                is_intact: verdict.leaves_intact(),
                deployed: deployed_revision.map(|revision| Deployed { revision, values, outputs }),
            }),
            InstanceChange::Checked(status) => Self::Checked { status, at: now, resources: drifts },
            InstanceChange::Visited => Self::Visited,
            InstanceChange::Remove => Self::Remove,
            InstanceChange::Nothing => Self::Nothing,
        }
    }
}
