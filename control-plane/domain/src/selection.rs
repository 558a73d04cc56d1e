//! Which instances an operation works on. It is decided page by page, so a set may have any size.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, Region, Revision};
use crate::instance::{Instance, InstanceStatus};
use crate::refusal::Refusal;
use crate::targets::{IfMissing, Placement, Targets};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// The targets, whatever state they are in.
    Named(Targets),
    /// The targets, or else the whole set, less the inoperable instances.
    Operable(Option<Targets>),
    /// A manifest's targets that do not yet have `revision` and their rules' values.
    Behind { targets: Targets, revision: Revision },
}

/// What a selection makes of one account and region.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Choice {
    Leave,
    Include,
    /// Include the instance, and store this placement for it first.
    Move(Placement),
    Create(Placement),
}

impl Selection {
    fn targets(&self) -> Option<&Targets> {
        match self {
            Self::Named(targets) | Self::Behind { targets, .. } => Some(targets),
            Self::Operable(targets) => targets.as_ref(),
        }
    }

    /// `populated` counts the set's instances by region.
    pub fn regions(&self, populated: &BTreeMap<Region, u32>) -> Vec<Region> {
        self.targets().map_or_else(|| populated.keys().cloned().collect(), Targets::regions)
    }

    /// The next accounts to look at in `region`, or `None` to look at those that have an instance.
    pub fn candidates(&self, region: &Region, after: Option<&AccountId>, most: usize) -> Option<Vec<&AccountId>> {
        self.targets().map(|targets| targets.accounts(region, after, most))
    }

    pub fn choose(&self, account: &AccountId, region: &Region, instance: Option<&Instance>) -> Result<Choice, Refusal> {
        let found = match self.targets() {
            Some(targets) => targets.find(account, region),
            None => Some((Placement::default(), IfMissing::Ignore)),
        };
        let Some((placement, if_missing)) = found else { return Ok(Choice::Leave) };
        let Some(instance) = instance else {
            return match if_missing {
                IfMissing::Ignore => Ok(Choice::Leave),
                IfMissing::Create => Ok(Choice::Create(placement)),
                IfMissing::Refuse => {
                    Err(Refusal::InstanceNotFound { account: account.clone(), region: region.clone() })
                }
            };
        };
        Ok(match (self, instance.state.status) {
            (Self::Named(_), _) => Choice::Include,
            (_, InstanceStatus::Inoperable) => Choice::Leave,
            (Self::Behind { .. }, _) if placement != instance.placement => Choice::Move(placement),
            (Self::Behind { revision, .. }, InstanceStatus::Current)
                if instance.deployed_revision == Some(*revision) =>
            {
                Choice::Leave
            }
            _ => Choice::Include,
        })
    }

    /// Whether submission must look at the instances, to refuse the request or to find it needless.
    pub fn needs_survey(&self) -> bool {
        matches!(self, Self::Behind { .. }) || self.targets().is_some_and(Targets::refuses_missing)
    }

    /// At most how many targets there are in each region, without looking at the instances.
    pub fn region_sizes(&self, populated: &BTreeMap<Region, u32>) -> Vec<u32> {
        let size = |region: &Region| match self.candidates(region, None, usize::MAX) {
            Some(accounts) => u32::try_from(accounts.len()).unwrap_or(u32::MAX),
            None => populated.get(region).copied().unwrap_or(0),
        };
        self.regions(populated).iter().map(size).collect()
    }
}

/// What a selection would pick now. It informs the submitter; the operation picks again when it starts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Survey {
    pub chosen: BTreeMap<Region, u32>,
    existing: u64,
    overridden: u64,
    inoperable: u64,
}

impl Survey {
    pub fn note(&mut self, region: &Region, choice: &Choice, instance: Option<&Instance>) {
        if *choice != Choice::Leave {
            *self.chosen.entry(region.clone()).or_default() += 1;
        }
        if let Some(instance) = instance {
            self.existing += 1;
            self.overridden += u64::from(!instance.overrides.is_empty());
            self.inoperable += u64::from(instance.state.status == InstanceStatus::Inoperable);
        }
    }

    /// What applying a manifest leaves as it is, in a set of `instances` instances.
    pub fn manifest_notices(&self, instances: u64) -> Vec<String> {
        [
            (instances.saturating_sub(self.existing), "outside the manifest's targets, and left alone"),
            (self.overridden, "with overrides from `instances update`, which win over the manifest"),
            (self.inoperable, "inoperable after a failed delete, and left alone"),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {} {what}", if count == 1 { "instance" } else { "instances" }))
        .collect()
    }
}
