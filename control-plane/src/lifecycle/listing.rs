//! Works out an operation's targets, a chunk at a time, and makes the instances that are new.

use stackfleet_domain::ids::{OperationKey, Region, SetKey};
use stackfleet_domain::operation::{Choice, Selection};
use stackfleet_domain::rollout::Rollout;
use stackfleet_domain::set::StackSet;
use stackfleet_domain::values::Values;

use super::candidates::{Candidates, Page};
use super::{CHUNK, Deploying};
use crate::store::instances::{self, NewInstance};
use crate::store::targets::{self, Chunk};
use crate::store::{Result, Transaction};

/// How many accounts one transaction looks at for one operation, so that it holds up no other.
const ACCOUNTS_PER_TURN: usize = 2 * CHUNK;
/// The least that a page counts against `ACCOUNTS_PER_TURN`: even a region with few accounts costs a few statements.
const LEAST_COST: usize = 50;

/// An operation that has started, and whose targets are being listed.
pub(crate) struct Listing<'a> {
    pub operation: OperationKey,
    pub set_key: SetKey,
    pub set: &'a StackSet,
    pub selection: &'a Selection,
    pub deploying: Deploying<'a>,
}

impl Listing<'_> {
    /// Lists the next few chunks into `rollout`.
    pub async fn advance(&self, tx: &mut Transaction, rollout: &mut Rollout) -> Result<()> {
        let mut cost = 0;
        while let Some((region, after)) = rollout.listing().filter(|_| cost < ACCOUNTS_PER_TURN) {
            let mut candidates = Candidates {
                set: Some(self.set_key),
                selection: self.selection,
                deploying: self.deploying,
                regions: [region.clone()].into(),
                after: after.cloned(),
            };
            let Some((region, page)) = candidates.next(tx).await? else { break };
            cost += page.accounts.len().max(LEAST_COST);
            self.list(tx, rollout, region, page).await?;
        }
        Ok(())
    }

    async fn list(&self, tx: &mut Transaction, rollout: &mut Rollout, region: Region, page: Page) -> Result<()> {
        let Deploying { execution, template, .. } = self.deploying;
        let (mut members, mut moved, mut new, mut restored) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let listed = rollout.list_page(&execution.cohorts, page, |account, instance| {
            let choice = self.selection.choose(&account, &region, instance.as_ref())?;
            let choice = execution.narrow(choice, instance.as_ref());
            let is_target = choice.is_target();
            match (choice, instance) {
                (Choice::Restore, Some(instance)) => restored.push(instance.key),
                (Choice::Include, Some(instance)) => members.push((account, instance.key)),
                (Choice::Move(placement), Some(instance)) => {
                    members.push((account, instance.key));
                    moved.push((instance.key, placement));
                }
                (Choice::Relabel(placement), Some(instance)) => moved.push((instance.key, placement)),
                (Choice::Create(placement), _) => {
                    let stack_name = self.set.new_stack_name(self.operation, &account, &region);
                    new.push(NewInstance { account, stack_name, placement });
                }
                _ => {}
            }
            Ok(is_target)
        });
        let first = match listed {
            Ok(first) => first,
            Err(refusal) => {
                rollout.refuse(&refusal);
                return Ok(());
            }
        };
        instances::set_placements(tx, &moved).await?;
        instances::restore(tx, &restored, execution.revision).await?;
        let overrides = execution.overrides_after(&Values::default(), template);
        members.extend(instances::insert(tx, self.set_key, &region, &overrides, &new).await?);
        members.sort_unstable();
        targets::insert(tx, self.operation, &Chunk { first, region, members }).await
    }
}
