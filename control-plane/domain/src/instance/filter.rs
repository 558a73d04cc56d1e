//! Which instances a list shows.

use super::drift::DriftStatus;
use super::state::{DetailedStatus, Instance, InstanceStatus};
use crate::ids::{AccountId, OperationKey, Region, Revision};

/// A filter on instances. An instance must match every field that is given.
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
            && self.deployed_revision.is_none_or(|revision| Some(revision) == instance.holding.revision())
            && self.drift.is_none_or(|drift| drift == instance.drift)
            && self.last_operation.is_none_or(|operation| Some(operation) == instance.state.last_operation)
    }

    /// The part of the filter that a stored record must pass too, so that a query can apply it.
    /// Statuses that can be derived when an instance is read are left out, and so is the last operation.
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
