//! Who owns a set, and which accounts it can deploy to.

use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, Region, SetId, SetName};
use crate::refusal::Refusal;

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

    /// Whether a set may take the outputs of another in its scope. Delegated administrators work with the
    /// service-managed sets, and must not read the others through them.
    pub fn may_read(self, source: Self) -> bool {
        self == Self::SelfManaged || source == Self::ServiceManaged
    }

    /// Refuses a set of this model that takes outputs of the set `source`, which has `model`, unless it may.
    pub fn check_takes_outputs(self, source: &SetName, model: Self) -> Result<(), Refusal> {
        let problem = format!("a service-managed set cannot take the outputs of {source}, which is self-managed");
        if self.may_read(model) { Ok(()) } else { Err(Refusal::invalid("parameters", problem)) }
    }
}
