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
    /// What it had on top of that revision's values.
    pub deployed_values: Values,
    /// What the parameters that take outputs came to, when it was last worked on.
    pub inputs: Values,
    /// Whether its stack has been left alone since it was last deployed with success.
    pub is_intact: bool,
    pub state: InstanceState,
    pub drift: DriftStatus,
    pub drift_checked_at: Option<Time>,
}

/// Stored as the last outcome left it. A new revision or a new operation writes nothing here:
/// [`Instance::derive_status`] and [`Instance::await_turn`] add them when the instance is read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstanceState {
    pub status: InstanceStatus,
    pub detail: DetailedStatus,
    pub reason: String,
    pub last_operation: Option<OperationKey>,
}

impl Instance {
    /// As listing would make it, for a plan.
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

    /// An instance is behind once an output that it took has changed.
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
