//! Who owns a set, and which accounts it can deploy to.

use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, Region, SetId};

/// Whose set it is. Names are unique within a scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope {
    pub administrator: AccountId,
    pub home_region: Region,
}

impl Scope {
    pub(crate) fn usual_administration_role(&self) -> String {
        let (partition, account) = (self.home_region.partition(), &self.administrator);
        format!("arn:{partition}:iam::{account}:role/AWSCloudFormationStackSetAdministrationRole")
    }

    pub fn arn(&self, set: &SetId) -> String {
        let Self { administrator, home_region } = self;
        format!("arn:{}:cloudformation:{home_region}:{administrator}:stackset/{set}", home_region.partition())
    }
}

/// How a set gets access to its target accounts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionModel {
    /// Targets are any accounts that have the execution role.
    #[default]
    SelfManaged,
    /// Targets are OUs and member accounts of the organization.
    ServiceManaged,
}

impl PermissionModel {
    /// The model that a manifest asks for: the one that it gives, or else service-managed if a rule names an OU.
    pub fn of_manifest(given: Option<Self>, names_units: bool) -> Option<Self> {
        given.or(names_units.then_some(Self::ServiceManaged))
    }

    /// Whether a set may depend on another in its scope, or take its outputs. Delegated
    /// administrators work with the service-managed ones, and must not see the rest.
    pub fn may_read(self, source: Self) -> bool {
        self == Self::SelfManaged || source == Self::ServiceManaged
    }
}
