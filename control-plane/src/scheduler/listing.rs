//! Works out an operation's targets, a chunk at a time, and makes the instances that are new.

use std::collections::BTreeMap;

use stackfleet_domain::{
    AccountId, Choice, Instance, InstanceFilter, OperationKey, Population, Region, Rollout, Selection, SetKey,
    StackSet, Start, Survey, Values,
};

use stackfleet_template::Template;

use super::CHUNK;
use super::inputs::{self, Deploying};
use crate::store::instances::{self, NewInstance};
use crate::store::targets::{self, Chunk};
use crate::store::{Result, Transaction};

/// How many accounts one transaction looks at for one operation, so that it holds up no other.
const ACCOUNTS_PER_TURN: usize = 2 * CHUNK;
/// A region with few accounts still costs a few statements, which count as this many.
const LEAST_COST: usize = 50;

/// Accounts of one region that a selection must decide on, each with its instance if it has one.
pub(crate) struct Candidates {
    pub accounts: Vec<(AccountId, Option<Instance>)>,
    /// Absent if these are the region's last.
    pub resume_after: Option<AccountId>,
}

/// `set` is absent for a set that is not stored yet.
pub(crate) async fn candidates(
    tx: &mut Transaction,
    set: Option<SetKey>,
    (selection, deploying): (&Selection, Deploying<'_>),
    (region, after): (&Region, Option<&AccountId>),
) -> Result<Candidates> {
    let named = selection.candidates(region, after, CHUNK);
    let mut existing = match (set, &named) {
        (None, _) => Vec::new(),
        (Some(set), Some(accounts)) => instances::by_accounts(tx, set, region, accounts).await?,
        (Some(set), None) => instances::page(tx, set, region, &InstanceFilter::default(), (after, None), CHUNK).await?,
    };
    if matches!(selection, Selection::Behind { .. }) {
        let offered = inputs::offered(tx, deploying, &existing.iter().collect::<Vec<_>>()).await?;
        existing.iter_mut().zip(&offered).for_each(|(instance, offered)| instance.note_inputs(offered));
    }
    let mut accounts: BTreeMap<_, _> = named.into_iter().flatten().map(|account| (account.clone(), None)).collect();
    accounts.extend(existing.into_iter().map(|instance| (instance.account.clone(), Some(instance))));
    let resume_after = accounts.keys().next_back().filter(|_| accounts.len() == CHUNK).cloned();
    Ok(Candidates { accounts: accounts.into_iter().collect(), resume_after })
}

/// What a selection would pick now. It stops early once `is_enough` holds.
pub(crate) async fn survey(
    tx: &mut Transaction,
    (set, population): (Option<SetKey>, &Population),
    (start, template): (&Start, &Template),
    is_enough: fn(&Survey) -> bool,
) -> crate::error::Result<Survey> {
    let (mut survey, selection) = (Survey::default(), &start.selection);
    for region in selection.regions(population) {
        let mut after = None;
        while !is_enough(&survey) {
            let candidates =
                candidates(tx, set, (selection, Deploying::of(start, template)), (&region, after.as_ref())).await?;
            for (account, instance) in &candidates.accounts {
                survey.note(&region, &selection.choose(account, &region, instance.as_ref())?, instance.as_ref());
            }
            let Some(last) = candidates.resume_after else { break };
            after = Some(last);
        }
    }
    Ok(survey)
}

/// Lists the next few chunks.
pub(super) async fn advance(
    tx: &mut Transaction,
    (key, set_key, set): (OperationKey, SetKey, &StackSet),
    (selection, deploying): (&Selection, Deploying<'_>),
    rollout: &mut Rollout,
) -> Result<()> {
    let (Deploying { plan, template, .. }, mut cost) = (deploying, 0);
    while let Some((region, after)) = rollout.listing().filter(|_| cost < ACCOUNTS_PER_TURN) {
        let Candidates { accounts, resume_after } =
            candidates(tx, Some(set_key), (selection, deploying), (region, after)).await?;
        cost += accounts.len().max(LEAST_COST);
        let region = region.clone();

        let (mut members, mut moved, mut new, mut restored) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (account, instance) in accounts {
            if !rollout.is_listing(&account, &plan.cohorts) {
                continue;
            }
            let choice = selection
                .choose(&account, &region, instance.as_ref())
                .map(|choice| plan.narrow(choice, instance.as_ref()));
            if choice.as_ref().is_ok_and(Choice::is_target) {
                rollout.note_listed(&account, members.len() + new.len() + 1);
            }
            match (choice, instance) {
                (Ok(Choice::Restore), Some(instance)) => restored.push(instance.key),
                (Ok(Choice::Include), Some(instance)) => members.push((account, instance.key)),
                (Ok(Choice::Move(placement)), Some(instance)) => {
                    members.push((account, instance.key));
                    moved.push((instance.key, placement));
                }
                (Ok(Choice::Relabel(placement)), Some(instance)) => moved.push((instance.key, placement)),
                (Ok(Choice::Create(placement)), _) => {
                    let stack_name = set.new_stack_name(key, &account, &region);
                    new.push(NewInstance { account, stack_name, placement });
                }
                (Ok(_), _) => {}
                (Err(refusal), _) => {
                    rollout.refuse(&refusal);
                    return Ok(());
                }
            }
        }
        instances::set_placements(tx, &moved).await?;
        instances::restore(tx, &restored, plan.revision).await?;
        let overrides = plan.overrides_after(&Values::default(), template);
        members.extend(instances::insert(tx, set_key, &region, &overrides, &new).await?);
        members.sort_unstable();
        let first = rollout.add_targets(members.len() as u32, resume_after);
        targets::insert(tx, key, &Chunk { first, region, members }).await?;
    }
    Ok(())
}
