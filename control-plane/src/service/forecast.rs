//! Works out what a request would do, on a snapshot.

use std::collections::{BTreeMap, HashMap};

use stackfleet_domain::{
    AccountId, Action, Change, Choice, Forecast, Forecaster, Instance, OperationId, Preview, Refusal, Region, Request,
    ResultStatus, Start, WaveName,
};
use stackfleet_template::Template;

use super::Service;
use crate::error::Result;
use crate::scheduler::Release;
use crate::scheduler::inputs::{self, Deploying};
use crate::scheduler::launch::Surroundings;
use crate::scheduler::listing::{Candidates, candidates};
use crate::store::sets::StoredSet;
use crate::store::{Transaction, operations, results};

pub(super) type Previews = HashMap<(AccountId, Region), Preview>;

impl Service {
    /// `starts` are a request's operation, and the prune that follows it if there is one.
    pub(super) async fn forecast(
        &self,
        tx: &mut Transaction,
        (stored, surroundings): (Option<&StoredSet>, &Surroundings),
        (starts, template): (&[Start], &Template),
        mut previews: Previews,
    ) -> Result<Forecast> {
        let (mut forecaster, mut targets) = (Forecaster::default(), BTreeMap::<_, Vec<_>>::new());
        for start in starts {
            let (selection, deploying) = (&start.selection, Deploying::of(start, template));
            for region in selection.regions(&surroundings.population) {
                let mut after = None;
                loop {
                    let Candidates { accounts, resume_after } = candidates(
                        tx,
                        stored.map(|stored| stored.key),
                        (selection, deploying),
                        (&region, after.as_ref()),
                    )
                    .await?;
                    let chosen = chosen(start, &region, accounts)?;
                    let offered =
                        inputs::offered(tx, deploying, &chosen.iter().map(|(one, _)| one).collect::<Vec<_>>()).await?;
                    for ((instance, exists), inputs) in chosen.into_iter().zip(offered) {
                        let place = (instance.account.clone(), region.clone());
                        let circumstances = (start, surroundings.organization.as_deref());
                        forecaster.note(
                            circumstances,
                            (&instance, exists),
                            (template, inputs),
                            previews.remove(&place),
                        );
                        if !start.plan.cohorts.is_empty() {
                            targets.entry(place.1).or_default().push(place.0);
                        }
                    }
                    let Some(last) = resume_after else { break };
                    after = Some(last);
                }
            }
        }
        let mut releases = Vec::new();
        for (stored, revision) in stored.into_iter().cycle().zip(forecaster.revisions()).collect::<Vec<_>>() {
            releases.push((revision, Release::load(tx, &self.catalog, stored.key, revision).await?));
        }
        let releases = releases.iter().map(|(revision, one)| (*revision, (&one.definition, &*one.template))).collect();
        let before = (stored.map(|stored| &stored.set), surroundings.population.values().sum());
        let mut forecast = forecaster.finish(before, (&starts[0], template), &releases);
        forecast.waves = waves(&starts[0], surroundings, &targets);
        forecast.fingerprint = self.store.keyed_digest(forecast.fingerprint);
        Ok(forecast)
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
            (Choice::Create(placement), _) => Some((Instance::unborn(account, region.clone(), placement), false)),
            _ => None,
        });
    }
    Ok(chosen)
}

/// Lists the targets into a rollout that is never stored.
fn waves(
    start: &Start,
    surroundings: &Surroundings,
    targets: &BTreeMap<Region, Vec<AccountId>>,
) -> Vec<(WaveName, u32)> {
    let mut rollout = start.rollout(&surroundings.population);
    while let Some((region, _)) = rollout.listing() {
        let mut count = 0;
        for account in targets.get(region).into_iter().flatten() {
            if rollout.is_listing(account, &start.plan.cohorts) {
                count += 1;
                rollout.note_listed(account, count);
            }
        }
        rollout.add_targets(count as u32, None);
    }
    rollout
        .waves()
        .filter(|(_, counts)| counts.total > 0)
        .filter_map(|(stage, counts)| Some((stage.name.clone()?, counts.total)))
        .collect()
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
