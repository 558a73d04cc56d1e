//! The record of one set in one account and region, and how its status is derived.

use std::collections::BTreeSet;

use crate::drift::DriftStatus;
use crate::ids::{AccountId, InstanceKey, OperationKey, Region, Revision, Time, WaveName};
use crate::operation::Action;
use crate::outcome::{Failure, ResultStatus, Verdict};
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
    /// As listing would make it, for a forecast.
    pub fn unborn(account: AccountId, region: Region, placement: Placement) -> Self {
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

    pub fn derive_status(&mut self, current_revisions: &BTreeSet<Revision>) {
        let has_current_revision = self.deployed_revision.is_some_and(|revision| current_revisions.contains(&revision));
        if self.state.status == InstanceStatus::Current && !has_current_revision {
            self.state.status = InstanceStatus::Outdated;
        }
    }
}

impl InstanceState {
    /// An instance that was just listed as a target for the first time.
    pub const NEW: Self = Self {
        status: InstanceStatus::Outdated,
        detail: DetailedStatus::Pending,
        reason: String::new(),
        last_operation: None,
    };
}

impl Instance {
    /// Shows that the instance's wave has not begun. It is as it was, and not yet pending.
    pub fn await_wave(&mut self, wave: &WaveName) {
        let standing =
            self.deployed_revision.map(|revision| format!("on revision {}; ", revision.0)).unwrap_or_default();
        self.state.reason = format!("{standing}waits for the wave {wave}");
    }

    /// Shows that the instance is a target of a running operation, which has no outcome for it.
    pub fn await_turn(&mut self, operation: OperationKey, action: Action, (status, reason): (ResultStatus, &str)) {
        let change = InstanceChange::without_outcome(action, status, self);
        let state = &mut self.state;
        state.last_operation = Some(operation);
        if let InstanceChange::Update { status, detail, .. } = change {
            (state.status, state.detail, state.reason) = (status.unwrap_or(state.status), detail, reason.to_owned());
        }
    }
}

/// What an operation does to an instance's record. `None` keeps what is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstanceChange {
    Update {
        status: Option<InstanceStatus>,
        detail: DetailedStatus,
        deployed_revision: Option<Revision>,
    },
    /// It was checked for drift. Its statuses stay.
    Checked(DriftStatus),
    /// It only notes that the operation has been there.
    Visited,
    Remove,
    Nothing,
}

impl InstanceChange {
    /// `revision` is the one that the operation deploys.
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
            // It has no stack of its own, and an update must not make one beside the stack that was meant.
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

    /// For a target that is pending, running or cancelled.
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

/// An instance must match all that is given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceFilter {
    pub account: Option<AccountId>,
    pub region: Option<Region>,
    pub status: Option<InstanceStatus>,
    pub detail: Option<DetailedStatus>,
    pub drift: Option<DriftStatus>,
    pub last_operation: Option<OperationKey>,
    pub deployed_revision: Option<Revision>,
}

impl InstanceFilter {
    pub fn admits(&self, instance: &Instance) -> bool {
        self.account.as_ref().is_none_or(|account| *account == instance.account)
            && self.region.as_ref().is_none_or(|region| *region == instance.region)
            && self.status.is_none_or(|status| status == instance.state.status)
            && self.detail.is_none_or(|detail| detail == instance.state.detail)
            && self.deployed_revision.is_none_or(|revision| Some(revision) == instance.deployed_revision)
            && self.drift.is_none_or(|drift| drift == instance.drift)
            && self.last_operation.is_none_or(|operation| Some(operation) == instance.state.last_operation)
    }

    /// The part of the filter that a stored record must pass too, so that a query can apply it.
    /// What can arise on reading is left out.
    pub fn on_stored_state(&self) -> Self {
        use DetailedStatus::{Cancelled, Pending, Running};
        Self {
            status: self.status.filter(|status| *status != InstanceStatus::Outdated),
            detail: self.detail.filter(|detail| !matches!(detail, Pending | Running | Cancelled)),
            last_operation: None,
            ..self.clone()
        }
    }
}
