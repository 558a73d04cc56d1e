//! The accounts and regions that a request names.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use stackfleet_template::Template;

use crate::ids::{AccountId, Region};
use crate::refusal::Refusal;
use crate::stack_set::StackSet;
use crate::values::Values;

pub(crate) const MAX_REGIONS: usize = 256;
const MAX_RULES: usize = 1_000;
const MAX_TARGETS: usize = 10_000_000;

/// The targets of a request on instances: each account in each region.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetSpec {
    pub accounts: Vec<AccountId>,
    pub regions: Vec<Region>,
}

/// One entry of a manifest's targets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetRule {
    pub accounts: Vec<AccountId>,
    /// Holds for the whole set, not just for this rule.
    pub exclude: Vec<AccountId>,
    pub regions: Vec<Region>,
    pub values: Values,
}

/// What the rules that target an instance say about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placement {
    pub values: Values,
}

/// What to do about a target that has no instance. Where groups overlap, the last in this order wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IfMissing {
    Ignore,
    Refuse,
    Create,
}

/// Resolved targets, kept as grids so that their size is accounts + regions and not the product.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Targets {
    grids: Vec<Grid>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Grid {
    /// Ascending and distinct.
    accounts: Vec<AccountId>,
    regions: Vec<Region>,
    values: Values,
    if_missing: IfMissing,
}

impl Grid {
    fn new(mut accounts: Vec<AccountId>, regions: &[Region], if_missing: IfMissing) -> Self {
        accounts.sort_unstable();
        accounts.dedup();
        Self { accounts, regions: regions.to_vec(), values: Values::default(), if_missing }
    }
}

impl TargetSpec {
    pub(crate) fn resolve(&self, set: &StackSet, if_missing: IfMissing) -> Result<Targets, Refusal> {
        if self.accounts.is_empty() {
            return Err(Refusal::invalid("targets.accounts", "name at least one account"));
        }
        check_regions("targets", &self.regions, set)?;
        Targets::new(vec![Grid::new(self.accounts.clone(), &self.regions, if_missing)])
    }
}

impl TargetRule {
    /// `template` is the set's, and every rule's values must suit it.
    pub(crate) fn resolve(rules: &[Self], set: &StackSet, template: &Template) -> Result<Targets, Refusal> {
        Refusal::limit(rules.len(), MAX_RULES, "target rules")?;
        let excluded: HashSet<_> = rules.iter().flat_map(|rule| &rule.exclude).collect();
        let mut grids = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let field = format!("targets[{index}]");
            if rule.accounts.is_empty() {
                return Err(Refusal::invalid(field, "name at least one account"));
            }
            check_regions(&field, &rule.regions, set)?;
            if !rule.values.is_empty() {
                let values = set.definition.values.under(&rule.values);
                values.check(template).map_err(|refusal| Refusal::invalid(format!("{field}.parameters"), refusal))?;
            }
            let accounts = rule.accounts.iter().filter(|account| !excluded.contains(account)).cloned().collect();
            let values = rule.values.clone().declared_by(template);
            grids.push(Grid { values, ..Grid::new(accounts, &rule.regions, IfMissing::Create) });
        }
        Targets::new(grids)
    }
}

fn check_regions(field: &str, regions: &[Region], set: &StackSet) -> Result<(), Refusal> {
    let invalid = |problem| Refusal::invalid(format!("{field}.regions"), problem);
    if regions.is_empty() {
        return Err(invalid("name at least one region".to_owned()));
    }
    Refusal::limit(regions.len(), MAX_REGIONS, "regions")?;
    regions.iter().try_for_each(|region| set.driver.check_region(region, &set.scope.home_region).map_err(invalid))
}

impl Targets {
    fn new(grids: Vec<Grid>) -> Result<Self, Refusal> {
        let size = grids.iter().map(|grid| grid.accounts.len() * grid.regions.len()).sum();
        Refusal::limit(size, MAX_TARGETS, "targets in one operation")?;
        let targets = Self { grids };
        Refusal::limit(targets.regions().len(), MAX_REGIONS, "regions")?;
        Ok(targets)
    }

    /// In the order in which they were first named.
    pub(crate) fn regions(&self) -> Vec<Region> {
        let mut seen = HashSet::new();
        self.grids.iter().flat_map(|grid| &grid.regions).filter(|region| seen.insert(*region)).cloned().collect()
    }

    /// The first `most` accounts of `region` that come after `after`.
    pub(crate) fn accounts(&self, region: &Region, after: Option<&AccountId>, most: usize) -> Vec<&AccountId> {
        let mut accounts = Vec::new();
        for grid in self.grids.iter().filter(|grid| grid.regions.contains(region)) {
            let start = grid.accounts.partition_point(|account| Some(account) <= after);
            accounts.extend(grid.accounts[start..].iter().take(most));
        }
        accounts.sort_unstable();
        accounts.dedup();
        accounts.truncate(most);
        accounts
    }

    /// `None` if the pair is no target. Later rules win, value by value.
    pub(crate) fn find(&self, account: &AccountId, region: &Region) -> Option<(Placement, IfMissing)> {
        self.grids
            .iter()
            .filter(|grid| grid.regions.contains(region) && grid.accounts.binary_search(account).is_ok())
            .map(|grid| (Placement { values: grid.values.clone() }, grid.if_missing))
            .reduce(|(earlier, one), (later, other)| {
                (Placement { values: earlier.values.under(&later.values) }, one.max(other))
            })
    }

    pub(crate) fn refuses_missing(&self) -> bool {
        self.grids.iter().any(|grid| grid.if_missing == IfMissing::Refuse)
    }
}
