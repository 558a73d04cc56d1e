//! Whose sets a caller works with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, Region};
use crate::refusal::Refusal;
use crate::settings::PermissionModel;
use crate::stack_set::{Scope, StackSet};

/// Who may administer the organization.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub management: AccountId,
    /// Whether sets may be service-managed.
    pub is_trusted: bool,
    pub delegates: BTreeSet<AccountId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CallAs {
    #[default]
    Itself,
    DelegatedAdmin,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// The management account if absent.
    pub account: Option<AccountId>,
    pub call_as: CallAs,
    pub home_region: Region,
}

/// What a caller may see and make.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Standing {
    pub scope: Scope,
    /// The one permission model that it is confined to, if any.
    pub only: Option<PermissionModel>,
}

/// As it is until an organization is loaded.
impl Default for Access {
    fn default() -> Self {
        Self { management: AccountId::default_administrator(), is_trusted: false, delegates: BTreeSet::new() }
    }
}

impl Access {
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if !self.is_trusted && !self.delegates.is_empty() {
            return Err(Refusal::invalid("trusted_access", "it must be on while there are delegated administrators"));
        }
        Ok(())
    }

    /// Service-managed sets live in the management account, whoever made them.
    pub fn standing(&self, caller: &Caller) -> Result<Standing, Refusal> {
        let account = caller.account.as_ref().unwrap_or(&self.management);
        let (administrator, only) = match caller.call_as {
            CallAs::Itself => (account, (*account != self.management).then_some(PermissionModel::SelfManaged)),
            CallAs::DelegatedAdmin if self.delegates.contains(account) => {
                (&self.management, Some(PermissionModel::ServiceManaged))
            }
            CallAs::DelegatedAdmin => return Err(Refusal::NotDelegated(account.clone())),
        };
        Ok(Standing {
            scope: Scope { administrator: administrator.clone(), home_region: caller.home_region.clone() },
            only,
        })
    }

    pub fn check_may_read(&self, caller: &Caller) -> Result<(), Refusal> {
        match &caller.account {
            Some(account) if self.delegates.contains(account) => Ok(()),
            _ => self.check_may_change(caller),
        }
    }

    pub fn check_may_change(&self, caller: &Caller) -> Result<(), Refusal> {
        match &caller.account {
            Some(account) if *account != self.management => {
                Err(Refusal::NotPermitted("only the management account may do this"))
            }
            _ => Ok(()),
        }
    }
}

impl Standing {
    pub fn sees(&self, set: &StackSet) -> bool {
        self.only.is_none_or(|model| model == set.settings.permission_model)
    }

    /// For a set as a request would leave it.
    pub fn check(&self, set: &StackSet) -> Result<(), Refusal> {
        match set.settings.permission_model {
            _ if self.sees(set) => Ok(()),
            PermissionModel::SelfManaged => {
                Err(Refusal::NotPermitted("a delegated administrator's sets must be service-managed"))
            }
            PermissionModel::ServiceManaged => Err(Refusal::NotPermitted(
                "only the management account and delegated administrators may have service-managed sets",
            )),
        }
    }
}
