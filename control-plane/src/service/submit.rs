//! Checks a request, and stores it as an operation.
//!
//! The checks run twice. The first time is on a snapshot, where they may take as long as the set is
//! large. The second is under the write lock, without looking at instances, in case the set changed.

use stackfleet_domain::{
    Change, Driver, OperationId, Refusal, Request, Selection, SetKey, StackSet, Start, Survey, resolve,
};
use uuid::Uuid;

use super::operations::view;
use super::sets::instance_count;
use super::{OperationView, Service, SetRef};
use crate::catalog::Upload;
use crate::clock;
use crate::error::Result;
use crate::scheduler::{launch, listing};
use crate::store::Transaction;
use crate::store::operations::{self, NewOperation};
use crate::store::sets::{self, Population, StoredSet};

pub(crate) struct Submission {
    pub set: SetRef,
    /// The driver that the caller takes the set to have, or wants a new one to have.
    pub driver: Option<Driver>,
    pub request: Request,
    pub upload: Option<Upload>,
    pub id: Option<OperationId>,
    pub refuse_if_busy: bool,
    pub traceparent: String,
}

pub(crate) struct Submitted {
    /// Absent if a manifest was applied and there was nothing to do.
    pub operation: Option<OperationView>,
    pub notices: Vec<String>,
}

enum Examined {
    /// The same request came before, with the same id.
    Repeat(Box<OperationView>),
    Sound(Box<Sound>),
}

struct Sound {
    /// Absent if the request is a manifest that creates the set.
    stored: Option<StoredSet>,
    population: Population,
    is_busy: bool,
    start: Start,
}

impl Service {
    pub async fn submit(&self, submission: Submission) -> Result<Submitted> {
        let mut tx = self.store.read().await?;
        let sound = match self.examine(&mut tx, &submission).await? {
            Examined::Repeat(operation) => return Ok(Submitted { operation: Some(*operation), notices: Vec::new() }),
            Examined::Sound(sound) => sound,
        };
        let (mut notices, is_needless) = advise(&mut tx, *sound).await?;
        drop(tx);
        if is_needless {
            return Ok(Submitted { operation: None, notices });
        }
        notices.extend(submission.upload.iter().flat_map(Upload::notices));
        let operation = self.uninterrupted(async move |service| service.enqueue(&submission).await).await?;
        Ok(Submitted { operation: Some(operation), notices })
    }

    async fn examine(&self, tx: &mut Transaction, submission: &Submission) -> Result<Examined> {
        let Submission { set, driver, request, upload, id, refuse_if_busy, .. } = submission;
        let Some(stored) = set.find_active(tx).await? else {
            let (Change::Apply { patch, .. }, Some(upload)) = (&request.change, upload) else { Err(set.not_found())? };
            let driver = driver.unwrap_or(self.default_driver);
            let new =
                StackSet::new(set.scope.clone(), set.name.clone(), Uuid::new_v4(), driver, patch, &upload.template)?;
            let start = resolve(request, request.action(true), &new, &upload.template)?;
            return Ok(Examined::Sound(Box::new(Sound {
                stored: None,
                population: Population::new(),
                is_busy: false,
                start,
            })));
        };
        stored.set.check_driver(*driver)?;

        if let Some(id) = id
            && let Some(operation) = operations::find(tx, stored.key, id).await?
        {
            if operations::request(tx, operation.key).await? != *request {
                Err(Refusal::OperationIdTaken(id.clone()))?;
            }
            return Ok(Examined::Repeat(Box::new(view(tx, &stored, operation).await?)));
        }

        let mut expected = stored.set.clone();
        let blocker = operations::last_unfinished(tx, stored.key, None).await?;
        let is_busy = blocker.is_some();
        if let Some((_, blocker)) = blocker {
            if *refuse_if_busy {
                Err(Refusal::Busy(blocker))?;
            }
            Request::check_queue(operations::count_unfinished(tx, stored.key).await?)?;
            expected.definition = operations::expected_definition(tx, stored.key).await?.unwrap_or(expected.definition);
        }
        let template = match upload {
            Some(upload) => upload.template.clone(),
            None => self.catalog.get(tx, &expected.definition.template).await?,
        };
        let population = sets::population(tx, stored.key).await?;
        let start = resolve(request, request.action(population.is_empty() && !is_busy), &expected, &template)?;
        Ok(Examined::Sound(Box::new(Sound { stored: Some(stored), population, is_busy, start })))
    }

    async fn enqueue(&self, submission: &Submission) -> Result<OperationView> {
        let mut tx = self.store.write().await?;
        let now = clock::now();
        let Sound { stored, is_busy, start, .. } = match self.examine(&mut tx, submission).await? {
            Examined::Repeat(operation) => return Ok(*operation),
            Examined::Sound(sound) => *sound,
        };
        if let Some(upload) = &submission.upload {
            upload.store(&mut tx).await?;
        }
        let stored = match stored {
            Some(stored) => stored,
            None => sets::insert(&mut tx, start.set.clone(), None, now).await?,
        };
        let new = NewOperation {
            set: stored.key,
            id: &submission.id.clone().unwrap_or_else(|| OperationId::generated(Uuid::new_v4())),
            action: start.plan.action,
            request: &submission.request,
            expected_definition: submission.request.patch().filter(|_| is_busy).map(|_| &start.set.definition),
            traceparent: &submission.traceparent,
        };
        let key = operations::insert(&mut tx, new, now).await?;
        match operations::last_unfinished(&mut tx, stored.key, Some(key)).await? {
            Some((blocker, _)) => operations::block(&mut tx, key, blocker).await?,
            None => launch::start(&mut tx, &self.catalog, key, (&stored, start), now).await?,
        }
        let operation = operations::get(&mut tx, key).await?;
        let view = view(&mut tx, &stored, operation).await?;
        tx.commit().await?;
        self.scheduler.wake();
        Ok(view)
    }
}

/// What the submitter should be told, and whether the request would do nothing at all.
async fn advise(tx: &mut Transaction, sound: Sound) -> Result<(Vec<String>, bool)> {
    let Sound { stored, population, is_busy, start } = sound;
    let Start { set, selection, preferences, mut notices, .. } = start;
    // Behind a queue, the instances of now say nothing about those that it will meet.
    if is_busy || !selection.needs_survey() {
        notices.extend(preferences.narrowing_notice(selection.region_sizes(&population)));
        return Ok((notices, false));
    }
    let survey = survey(tx, stored.as_ref().map(|stored| stored.key), &selection, &population).await?;
    notices.extend(preferences.narrowing_notice(survey.chosen.values().copied()));
    let is_manifest = matches!(selection, Selection::Behind { .. });
    if is_manifest {
        notices.extend(survey.manifest_notices(instance_count(&population)));
    }
    Ok((notices, is_manifest && survey.chosen.is_empty() && stored.is_some_and(|stored| stored.set == set)))
}

async fn survey(
    tx: &mut Transaction,
    set: Option<SetKey>,
    selection: &Selection,
    population: &Population,
) -> Result<Survey> {
    let mut survey = Survey::default();
    for region in selection.regions(population) {
        let mut after = None;
        loop {
            let candidates = listing::candidates(tx, set, selection, (&region, after.as_ref())).await?;
            for (account, instance) in &candidates.accounts {
                survey.note(&region, &selection.choose(account, &region, instance.as_ref())?, instance.as_ref());
            }
            after = candidates.resume_after;
            if after.is_none() {
                break;
            }
        }
    }
    Ok(survey)
}
