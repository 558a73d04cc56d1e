//! The record of one set in one account and region, and how its status is derived.

use std::collections::BTreeSet;

use stackfleet_template::Template;

use super::change::{InstanceChange, TaskValues};
use super::drift::DriftStatus;
use super::outcome::ResultStatus;
use crate::ids::{AccountId, InstanceKey, OperationKey, Region, Revision, Time, WaveName};
use crate::status::Action;
use crate::targets::Placement;
use crate::values::Values;

/// Whether the stack matches the set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum InstanceStatus {
    Current,
    Outdated,
    Inoperable,
}

/// How the latest operation on the instance went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum DetailedStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Inoperable,
    SkippedSuspendedAccount,
    FailedImport,
}

/// A set in one account and region. There may be no stack behind it yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    pub key: InstanceKey,
    pub account: AccountId,
    pub region: Region,
    pub stack_name: String,
    pub stack_id: Option<String>,
    pub placement: Placement,
    pub overrides: Values,
    pub deployed_revision: Option<Revision>,
    /// The values that the stack was deployed with, on top of those of `deployed_revision`.
    pub deployed_values: Values,
    /// The values that its parameters took from other sets' outputs, when the instance was last worked on.
    pub inputs: Values,
    /// Whether its stack has been left alone since it was last deployed with success.
    pub is_intact: bool,
    pub state: InstanceState,
    pub drift: DriftStatus,
    pub drift_checked_at: Option<Time>,
}

/// An instance's status, stored as the last outcome left it. A new revision or operation writes nothing here:
/// [`Instance::derive_status`] and [`Instance::await_turn`] add them when the instance is read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstanceState {
    pub status: InstanceStatus,
    pub detail: DetailedStatus,
    pub reason: String,
    pub last_operation: Option<OperationKey>,
}

impl Instance {
    /// An instance as listing would create it. A dry run uses this for a target that has no instance yet.
    pub fn planned(account: AccountId, region: Region, placement: Placement) -> Self {
        Self {
            key: InstanceKey(0),
            account,
            region,
            stack_name: String::new(),
            stack_id: None,
            placement,
            overrides: Values::default(),
            deployed_revision: None,
            deployed_values: Values::default(),
            inputs: Values::default(),
            is_intact: false,
            state: InstanceState::NEW,
            drift: DriftStatus::NotChecked,
            drift_checked_at: None,
        }
    }

    /// The values that a task would give its stack now, if that task changes no override.
    pub fn task_values(&self, template: &Template) -> TaskValues {
        TaskValues {
            rule_values: self.placement.values.clone(),
            overrides: self.overrides.clone().declared_by(template),
        }
    }

    /// Marks a current instance as outdated if an output that it took from another set has changed.
    pub fn note_inputs(&mut self, offered: &Result<Values, String>) {
        if self.state.status == InstanceStatus::Current && offered.as_ref().is_ok_and(|offered| *offered != self.inputs)
        {
            self.state.status = InstanceStatus::Outdated;
        }
    }

    /// Shows that the instance's wave has not begun. It is as it was, and not yet pending.
    pub fn await_wave(&mut self, wave: &WaveName) {
        let standing =
            self.deployed_revision.map(|revision| format!("on revision {}; ", revision.0)).unwrap_or_default();
        self.state.reason = format!("{standing}waits for the wave {wave}");
    }

    /// Shows that the instance is a target of a running operation, which has no outcome for it.
    pub fn await_turn(&mut self, operation: OperationKey, action: Action, status: ResultStatus, reason: &str) {
        let change = InstanceChange::without_outcome(action, status, self);
        let state = &mut self.state;
        state.last_operation = Some(operation);
        if let InstanceChange::Update { status, detail, .. } = change {
            (state.status, state.detail, state.reason) = (status.unwrap_or(state.status), detail, reason.to_owned());
        }
    }

    /// Marks a current instance as outdated unless its deployed revision is one of `current_revisions`.
    pub fn derive_status(&mut self, current_revisions: &BTreeSet<Revision>) {
        let has_current_revision = self.deployed_revision.is_some_and(|revision| current_revisions.contains(&revision));
        if self.state.status == InstanceStatus::Current && !has_current_revision {
            self.state.status = InstanceStatus::Outdated;
        }
    }
}

impl InstanceState {
    /// After a rollback, for an instance whose stack never left the definition that the set has returned to.
    pub const RESTORED: Self = Self {
        status: InstanceStatus::Current,
        detail: DetailedStatus::Succeeded,
        reason: String::new(),
        last_operation: None,
    };

    /// An instance that was just listed as a target for the first time.
    pub const NEW: Self = Self {
        status: InstanceStatus::Outdated,
        detail: DetailedStatus::Pending,
        reason: String::new(),
        last_operation: None,
    };
}
