//! What an operation may touch, and so which others it must not run beside or overtake.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::request::{Change, Request};
use crate::ids::{AccountId, Region, StackId, UnitId};
use crate::organization::Organization;
use crate::set::{Settings, StackSet};
use crate::targets::{Grid, sorted};

/// So that one set's operations cannot crowd out the others'.
pub const MAX_RUNNING_PER_SET: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConflictScope {
    /// Absent if it is the whole set.
    blocks: Option<Vec<Block>>,
    /// Present if the operation is automatic.
    #[serde(rename = "errand")]
    automatic: Option<Automatic>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Block {
    /// Ascending.
    accounts: Vec<AccountId>,
    /// Every region if empty.
    regions: Vec<Region>,
    unit: Option<UnitId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Automatic {
    is_leaving: bool,
    set: Uuid,
    depends_on: Vec<Uuid>,
}

impl From<Grid> for Block {
    fn from(grid: Grid) -> Self {
        Self { accounts: grid.accounts, regions: grid.regions, unit: grid.unit }
    }
}

impl Block {
    fn shares_an_account(&self, other: &Self) -> bool {
        let (few, many) = if self.accounts.len() < other.accounts.len() { (self, other) } else { (other, self) };
        few.accounts.iter().any(|account| many.accounts.binary_search(account).is_ok())
    }

    fn overlaps(&self, other: &Self) -> bool {
        let shares_a_region = self.regions.is_empty()
            || other.regions.is_empty()
            || self.regions.iter().any(|region| other.regions.contains(region));
        shares_a_region && (self.unit.is_some() && self.unit == other.unit || self.shares_an_account(other))
    }
}

impl Request {
    /// It depends on who is in which unit, so it is worked out again when the operation is about to start.
    pub fn conflict_scope(&self, set: &StackSet, organization: Option<&Organization>) -> ConflictScope {
        let blocks = match &self.change {
            Change::UpdateSet { .. }
            | Change::Apply { .. }
            | Change::Prune { .. }
            | Change::DetectDrift
            | Change::Rollback { .. } => None,
            Change::Retry(retry) => Some(retry.targets.grids.iter().cloned().map(Block::from).collect()),
            Change::Import { defines_set: true, .. } => None,
            Change::Import { stacks, .. } => {
                let block = |stack: &StackId| Block {
                    accounts: vec![stack.account()],
                    regions: vec![stack.region()],
                    unit: None,
                };
                Some(stacks.iter().map(block).collect())
            }
            Change::CreateInstances { targets, .. }
            | Change::UpdateInstances { targets, .. }
            | Change::DeleteInstances { targets, .. } => {
                Some(targets.grids(&targets.regions, organization).into_iter().map(Block::from).collect())
            }
            Change::Join(movement) | Change::Leave { movement, .. } => {
                let resumed =
                    Block { accounts: sorted(movement.resumed.iter().cloned()), regions: Vec::new(), unit: None };
                Some(movement.targets.grids.iter().cloned().map(Block::from).chain([resumed]).collect())
            }
        };
        let automatic = self.change.movement().map(|_| Automatic {
            is_leaving: matches!(self.change, Change::Leave { .. }),
            set: set.uuid,
            depends_on: set.settings.depends_on.iter().map(|id| id.uuid).collect(),
        });
        ConflictScope { blocks, automatic }
    }
}

impl ConflictScope {
    fn any_pair(&self, other: &Self, test: fn(&Block, &Block) -> bool) -> bool {
        let (Some(ours), Some(theirs)) = (&self.blocks, &other.blocks) else { return true };
        ours.iter().any(|one| theirs.iter().any(|another| test(one, another)))
    }

    /// Whether two operations of one set touch an instance in common.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.any_pair(other, Block::overlaps)
    }

    /// Whether any two operations of the set conflict, whatever they touch. That is so without managed execution.
    pub fn is_always_in_conflict(settings: &Settings) -> bool {
        !settings.managed_execution
    }

    pub fn is_automatic(&self) -> bool {
        self.automatic.is_some()
    }

    /// For automatic operations of any sets. In an account, deletes come before creates.
    pub fn comes_after(&self, earlier: &Self) -> bool {
        let is_create_after_delete =
            self.both_automatic(earlier).is_some_and(|(ours, theirs)| !ours.is_leaving && theirs.is_leaving);
        is_create_after_delete && self.any_pair(earlier, Block::shares_an_account) || self.depends_on(earlier)
    }

    /// Whether `earlier` must also succeed. Sets are created after those that they depend on, and deleted before them.
    pub fn depends_on(&self, earlier: &Self) -> bool {
        let is_dependent =
            self.both_automatic(earlier).is_some_and(|(ours, theirs)| match (ours.is_leaving, theirs.is_leaving) {
                (false, false) => ours.depends_on.contains(&theirs.set),
                (true, true) => theirs.depends_on.contains(&ours.set),
                _ => false,
            });
        is_dependent && self.any_pair(earlier, Block::shares_an_account)
    }

    fn both_automatic<'a>(&'a self, other: &'a Self) -> Option<(&'a Automatic, &'a Automatic)> {
        self.automatic.as_ref().zip(other.automatic.as_ref())
    }

    /// Bounds on its accounts, as text. Scopes whose bounds are apart have nothing in common.
    pub fn bounds(&self) -> (&str, &str) {
        const ALL: (&str, &str) = ("", "~");
        let Some(blocks) = self.blocks.as_ref().filter(|blocks| blocks.iter().all(|block| block.unit.is_none())) else {
            return ALL;
        };
        let ends = || {
            blocks
                .iter()
                .flat_map(|block| block.accounts.first().into_iter().chain(block.accounts.last()))
                .map(AccountId::as_str)
        };
        ends().min().zip(ends().max()).unwrap_or(ALL)
    }
}
