//! Works out what a request would do, on a snapshot.

use std::collections::{BTreeMap, HashMap};

use stackfleet_domain::ids::{AccountId, OperationId, Region};
use stackfleet_domain::instance::{Instance, ResultStatus};
use stackfleet_domain::operation::{Action, Attempt, Change, Choice, Request, Start};
use stackfleet_domain::plan::{Plan, PlannedChange, PlannedTarget, Planner, Preview};
use stackfleet_domain::refusal::Refusal;

use super::Service;
use crate::error::Result;
use crate::lifecycle::candidates::Candidates;
use crate::lifecycle::starting::Resolved;
use crate::lifecycle::{LoadedRevision, output_refs};
use crate::store::sets::StoredSet;
use crate::store::{Transaction, operations, results};

pub(super) type Previews = HashMap<(AccountId, Region), Preview>;

impl Service {
    /// Builds the plan that a dry run shows. `prune` is the operation that would follow the request's own.
    pub(super) async fn plan(
        &self,
        tx: &mut Transaction,
        resolved: Resolved<'_>,
        prune: Option<&Start>,
        mut previews: Previews,
    ) -> Result<Plan> {
        let Resolved { stored, loaded, start, template } = resolved;
        let (mut planner, mut targets) = (Planner::default(), BTreeMap::<_, Vec<_>>::new());
        for start in [start].into_iter().chain(prune) {
            let mut candidates = Candidates::of(Resolved { start, ..resolved });
            while let Some((region, page)) = candidates.next(tx).await? {
                let chosen = chosen(start, &region, page.accounts)?;
                let instances: Vec<_> = chosen.iter().map(|(instance, _)| instance).collect();
                let offered = output_refs::offered(tx, candidates.deploying, &instances).await?;
                for ((instance, exists), inputs) in chosen.into_iter().zip(offered) {
                    let organization = loaded.organization.as_deref();
                    let attempt = Attempt { instance: &instance, number: 1, template, inputs, organization };
                    let preview = previews.remove(&(instance.account.clone(), region.clone()));
                    planner.note(&start.execution, PlannedTarget { attempt, exists, preview });
                    if !start.execution.cohorts.is_empty() {
                        targets.entry(instance.region).or_default().push(instance.account);
                    }
                }
            }
        }
        let mut earlier = Vec::new();
        if let Some(stored) = stored {
            for revision in planner.revisions() {
                earlier.push((revision, LoadedRevision::load(tx, &self.caches, stored.key, revision).await?));
            }
        }
        let revisions = &earlier.iter().map(|(revision, one)| (*revision, (&one.definition, &*one.template))).collect();
        let (before, instances) = (stored.map(|stored| &stored.set), loaded.population.values().sum());
        let mut plan = planner.finish(PlannedChange { before, instances, start, template, revisions });
        plan.note_waves(start, &loaded.population, &targets);
        plan.fingerprint = self.store.keyed_digest(plan.fingerprint);
        Ok(plan)
    }
}

/// The targets among `accounts`, as listing would leave them, each with whether it exists already.
fn chosen(
    start: &Start,
    region: &Region,
    accounts: Vec<(AccountId, Option<Instance>)>,
) -> Result<Vec<(Instance, bool)>> {
    let mut chosen = Vec::new();
    for (account, instance) in accounts {
        chosen.extend(match (start.selection.choose(&account, region, instance.as_ref())?, instance) {
            (Choice::Include, Some(instance)) => Some((instance, true)),
            (Choice::Move(placement), Some(instance)) => Some((Instance { placement, ..instance }, true)),
            (Choice::Create(placement), _) => Some((Instance::planned(account, region.clone(), placement), false)),
            _ => None,
        });
    }
    Ok(chosen)
}

/// What the drivers said in the operation `id`, which must have been a preview of `request`.
pub(super) async fn previews(
    tx: &mut Transaction,
    stored: Option<&StoredSet>,
    id: &OperationId,
    request: &Request,
) -> Result<Previews> {
    let missing = || Refusal::OperationNotFound(id.clone());
    let operation = operations::find(tx, stored.ok_or_else(missing)?.key, id).await?.ok_or_else(missing)?;
    let asked: Change = operations::request(tx, operation.key).await?.change;
    if operation.action != Action::Preview || asked != request.change {
        Err(Refusal::invalid("preview_id", "that operation was no preview of this request"))?;
    }
    let answers = results::recorded_after(tx, operation.key, 0, None, usize::MAX).await?.into_iter().map(|result| {
        let answer = if result.status == ResultStatus::Succeeded { Ok(result.changes) } else { Err(result.reason) };
        ((result.account, result.region), answer)
    });
    Ok(answers.collect())
}
