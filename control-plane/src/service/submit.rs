//! Checks a request, and stores it as an operation.
//!
//! The checks run twice. The first time is on a snapshot, where they may take as long as the set is
//! large. The second is under the write lock, without looking at instances, in case the set changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackfleet_domain::{
    Change, Circumstances, Driver, Footprint, Forecast, Layers, OperationId, OperationKey, Refusal, Request, Selection,
    Start, Targets, Values, resolve,
};
use stackfleet_template::Template;
use uuid::Uuid;

use super::operations::view;
use super::{OperationView, Service, SetRef, check_may_have, forecast, stamp};
use crate::catalog::{Files, Upload};

use crate::error::Result;
use crate::scheduler::launch::{self, Surroundings};
use crate::scheduler::{listing, queueing};
use crate::store::operations::{self, NewOperation};
use crate::store::sets::{self, StoredSet};
use crate::store::{Transaction, instances, queue};

pub(crate) struct Submission {
    pub set: SetRef,
    /// The driver that the caller takes the set to have, or wants a new one to have.
    pub driver: Option<Driver>,
    pub request: Request,
    pub upload: Option<Upload>,
    pub files: Files,
    pub id: OperationId,
    pub refuse_if_busy: bool,
    /// For a manifest: whether to delete what is outside its targets.
    pub prune: bool,
    pub traceparent: String,
    pub foresight: Foresight,
}

/// What a request has to do with plans.
#[derive(Default)]
pub(crate) struct Foresight {
    pub is_dry_run: bool,
    pub preview: Option<OperationId>,
    /// Of the plan that it must still have.
    pub fingerprint: Option<String>,
}

#[derive(Default)]
pub(crate) struct Submitted {
    /// A manifest can give none, or two. Any other request gives one.
    pub operations: Vec<OperationView>,
    pub notices: Vec<String>,
    /// In place of the operations, in a dry run.
    pub forecast: Option<Forecast>,
}

enum Examined {
    /// The same request came before, with the same id.
    Repeat(Vec<OperationView>),
    Sound(Box<Sound>),
}

struct Sound {
    /// Absent if the request is a manifest that creates the set.
    stored: Option<StoredSet>,
    surroundings: Surroundings,
    footprint: Footprint,
    blocker: Option<OperationKey>,
    start: Start,
    template: Arc<Template>,
}

struct Advice {
    notices: Vec<String>,
    is_needless: bool,
    /// Present if there is something to prune: the targets that are to stay.
    spared: Option<Targets>,
}

impl Submission {
    pub fn new(set: SetRef, request: Request) -> Self {
        let id = OperationId::generated(Uuid::new_v4());
        Self {
            set,
            driver: None,
            request,
            upload: None,
            files: Files::default(),
            id,
            refuse_if_busy: false,
            prune: false,
            traceparent: String::new(),
            foresight: Foresight::default(),
        }
    }
}

impl Service {
    pub async fn submit(&self, submission: Submission) -> Result<Submitted> {
        let _turn = self.throttle.turn(submission.foresight.is_dry_run).await;
        // Boxed, so that those who wait take little memory.
        Box::pin(self.submit_now(submission)).await
    }

    async fn submit_now(&self, mut submission: Submission) -> Result<Submitted> {
        let mut tx = self.store.read().await?;
        let sound = match self.examine(&mut tx, &submission).await? {
            Examined::Repeat(operations) => return Ok(Submitted { operations, ..Submitted::default() }),
            Examined::Sound(sound) => sound,
        };
        let Advice { mut notices, is_needless, spared } = advise(&mut tx, &sound, &submission).await?;
        notices.extend(submission.upload.iter().filter(|_| !is_needless).flat_map(Upload::notices));
        let Foresight { is_dry_run, fingerprint, .. } = &submission.foresight;
        let mut planned_after = None;
        if *is_dry_run || fingerprint.is_some() {
            let forecast = self.foresee(&mut tx, &sound, &submission, spared.as_ref()).await?;
            if *is_dry_run {
                return Ok(Submitted { operations: Vec::new(), notices, forecast: Some(forecast) });
            } else if fingerprint.as_ref() != Some(&forecast.fingerprint) || sound.blocker.is_some() {
                Err(Refusal::PlanStale)?;
            }
            planned_after = Some(latest_change(&mut tx, &submission).await?);
        }
        drop(tx);
        if submission.request.is_preview && (is_needless || sound.stored.is_none() || !submission.request.deploys()) {
            return Ok(Submitted::default());
        }
        let spared = spared.filter(|_| !submission.request.is_preview);
        match (is_needless, &submission.request.change, &spared) {
            (true, Change::Apply { rules, .. }, Some(spared)) => {
                submission.request.change = Change::Prune { rules: rules.clone(), spared: spared.clone(), after: None };
                (submission.id, submission.request.waves) = (submission.id.of_prune(), None);
            }
            (true, ..) => return Ok(Submitted { notices, ..Submitted::default() }),
            (false, ..) => {}
        }
        let write = async move |service: Self| {
            let mut tx = service.store.write().await?;
            if planned_after.is_some() && planned_after != Some(latest_change(&mut tx, &submission).await?) {
                Err(Refusal::PlanStale)?;
            }
            let operations = service.enqueue(&mut tx, &submission, spared).await?;
            tx.commit().await?;
            service.scheduler.wake();
            Ok(operations)
        };
        Ok(Submitted { operations: self.uninterrupted(write).await?, notices, forecast: None })
    }

    async fn foresee(
        &self,
        tx: &mut Transaction,
        sound: &Sound,
        submission: &Submission,
        spared: Option<&Targets>,
    ) -> Result<Forecast> {
        let (Sound { stored, surroundings, start, template, .. }, request) = (sound, &submission.request);
        let (mut starts, mut excluded) = (vec![start.clone()], BTreeSet::new());
        if let Change::Apply { rules, .. } = &request.change {
            excluded.extend(rules.iter().flat_map(|rule| &rule.exclude));
            let prune = spared.map(|spared| {
                Request::new(Change::Prune { rules: rules.clone(), spared: spared.clone(), after: None })
            });
            starts.extend(
                prune
                    .map(|prune| {
                        resolve(&prune, prune.action(false), &start.set, template, &surroundings.circumstances())
                    })
                    .transpose()?,
            );
        }
        let previews = match &submission.foresight.preview {
            Some(id) => forecast::previews(tx, stored.as_ref(), id, request).await?,
            None => Default::default(),
        };
        let mut forecast = self.forecast(tx, (stored.as_ref(), surroundings), (&starts, template), previews).await?;
        forecast.excluded_accounts = excluded.len() as u32;
        forecast.caveats.extend(sound.blocker.map(|_| {
            "it would wait for other operations, and this is how the instances stand before those".to_owned()
        }));
        Ok(forecast)
    }

    async fn examine(&self, tx: &mut Transaction, submission: &Submission) -> Result<Examined> {
        let Submission { set, driver, request, upload, .. } = submission;
        let Some(stored) = set.find_active(tx).await? else {
            let (Change::Apply { patch, .. }, Some(upload)) = (&request.change, upload) else { Err(set.not_found())? };
            let (new, surroundings) = self.draft(tx, set, *driver, patch, &upload.template).await?;
            if sets::find(tx, &new.scope, &new.name, None).await?.is_some() {
                Err(Refusal::NameTaken(new.name.clone()))?;
            }
            let start = resolve(request, request.action(true), &new, &upload.template, &surroundings.circumstances())?;
            let footprint = request.footprint(&new, None);
            return Ok(Examined::Sound(Box::new(Sound {
                stored: None,
                surroundings,
                footprint,
                blocker: None,
                start,
                template: upload.template.clone(),
            })));
        };
        stored.set.check_driver(*driver)?;
        let earlier = repeated(tx, &stored, submission).await?;
        if !earlier.is_empty() {
            return Ok(Examined::Repeat(earlier));
        }

        if matches!(request.change, Change::Rollback { to: None, .. })
            && let Some(latest) = operations::latest_change(tx, stored.key, &submission.id).await?
        {
            Request::check_default_revision(&operations::request(tx, latest.key).await?)?;
        }
        let surroundings = Surroundings::of_request(tx, &self.catalog, &stored, request).await?;
        let footprint = request.footprint(&stored.set, surroundings.organization.as_deref());
        let blocker = queueing::blocker(tx, &stored, queueing::NEWEST, &footprint).await?;
        let (mut expected, mut circumstances) = (stored.set.clone(), surroundings.circumstances());
        if blocker.is_some() {
            check_queue(tx, &stored, submission).await?;
            if let Some(queued) = queue::expected(tx, stored.key).await? {
                (expected.definition, expected.settings) = queued;
            }
            // Nobody knows yet which instances it will meet.
            circumstances.population = Circumstances::NONE.population;
        }
        let template = match upload {
            Some(upload) => upload.template.clone(),
            None => self.catalog.get(tx, request.template(&expected, &circumstances)).await?,
        };
        let action = request.action(surroundings.population.is_empty() && blocker.is_none());
        let start = resolve(request, action, &expected, &template, &circumstances)?;
        check_may_have(tx, &set.caller, &start.set).await?;
        Ok(Examined::Sound(Box::new(Sound { stored: Some(stored), surroundings, footprint, blocker, start, template })))
    }

    /// With `spared`, a manifest is followed by a prune.
    pub(super) async fn enqueue(
        &self,
        tx: &mut Transaction,
        submission: &Submission,
        spared: Option<Targets>,
    ) -> Result<Vec<OperationView>> {
        let Submission { request, id, traceparent, .. } = submission;
        let stamp = stamp(&submission.set.caller);
        let Sound { stored, footprint, blocker, start, template, surroundings: Surroundings { population, .. } } =
            match self.examine(tx, submission).await? {
                Examined::Repeat(operations) => return Ok(operations),
                Examined::Sound(sound) => *sound,
            };
        if let Some(upload) = &submission.upload {
            upload.store(tx).await?;
        }
        submission.files.store(tx).await?;
        let stored = match stored {
            Some(stored) => stored,
            None => sets::insert(tx, start.set.clone(), None, stamp).await?,
        };
        let expected = blocker.filter(|_| request.changes_set()).map(|_| &start.set);
        let new = NewOperation {
            set: stored.key,
            id,
            action: start.plan.action,
            request,
            expected,
            traceparent,
            footprint: &footprint,
            blocker,
        };
        let mut keys = vec![operations::insert(tx, new, stamp).await?];
        if blocker.is_none() {
            launch::start(tx, keys[0], (&stored, &population), (&start, &template), stamp).await?;
        }
        if let (Change::Apply { rules, .. }, Some(spared)) = (&request.change, spared) {
            let request = &Request {
                change: Change::Prune { rules: rules.clone(), spared, after: Some(keys[0]) },
                waves: None,
                ..request.clone()
            };
            let new = NewOperation {
                set: stored.key,
                id: &id.of_prune(),
                action: request.action(false),
                request,
                expected: None,
                traceparent,
                footprint: &footprint,
                blocker: Some(keys[0]),
            };
            keys.push(operations::insert(tx, new, stamp).await?);
        }
        let mut views = Vec::new();
        for key in keys {
            let operation = operations::get(tx, key).await?;
            views.push(view(tx, &stored, operation).await?);
        }
        Ok(views)
    }
}

/// The operations that this very request made when it first came, if it has come before.
async fn repeated(tx: &mut Transaction, stored: &StoredSet, submission: &Submission) -> Result<Vec<OperationView>> {
    let mut found = Vec::new();
    for id in [submission.id.clone()].into_iter().chain(submission.prune.then(|| submission.id.of_prune())) {
        let Some(operation) = operations::find(tx, stored.key, &id).await? else { continue };
        let first = operations::request(tx, operation.key).await?;
        let is_its_prune = matches!((&first.change, &submission.request.change),
            (Change::Prune { rules: pruned, .. }, Change::Apply { rules, .. }) if pruned == rules && id != submission.id);
        if first != submission.request && !is_its_prune {
            Err(Refusal::OperationIdTaken(id))?;
        }
        found.push(view(tx, stored, operation).await?);
    }
    Ok(found)
}

async fn latest_change(tx: &mut Transaction, submission: &Submission) -> Result<Option<OperationKey>> {
    let Some(stored) = submission.set.find_active(tx).await? else { return Ok(None) };
    Ok(operations::latest_change(tx, stored.key, &submission.id).await?.map(|operation| operation.key))
}

/// For a request that has to wait.
async fn check_queue(tx: &mut Transaction, stored: &StoredSet, submission: &Submission) -> Result<()> {
    let wanted = submission.request.patch().and_then(|patch| patch.managed_execution);
    if submission.refuse_if_busy || wanted.is_some_and(|wanted| wanted != stored.set.settings.managed_execution) {
        queue::last_unfinished(tx, stored.key, None).await?.map_or(Ok(()), |(_, id)| Err(Refusal::Busy(id)))?;
    }
    Ok(Request::check_queue(queue::length(tx, stored.key).await?)?)
}

async fn advise(tx: &mut Transaction, sound: &Sound, submission: &Submission) -> Result<Advice> {
    let Sound { stored, surroundings: Surroundings { population, .. }, blocker, start, template, .. } = sound;
    let Start { set, selection, preferences, .. } = start;
    let mut notices = start.notices.clone();
    let spared = selection.targets().filter(|_| submission.prune).cloned();
    let is_manifest = matches!(selection, Selection::Behind { .. });
    if blocker.is_none() && (is_manifest || !submission.request.preferences.is_empty()) {
        notices.extend(preferences.order_notice(&selection.regions(population)));
    }
    if let Some(stored) = stored.as_ref().filter(|stored| blocker.is_none() && stored.set.revision != set.revision) {
        let mut layers = instances::layers(tx, stored.key).await?;
        // A manifest brings rule values of its own, which have been checked.
        layers.iter_mut().filter(|_| is_manifest).for_each(|layers| layers.rule_values = Values::default());
        check_layers(start, &layers, template, &mut notices)?;
    }
    // Behind a queue, the instances of now say nothing about those that it will meet.
    if blocker.is_some() || !(selection.needs_survey() || start.plan.changes_overrides()) {
        notices.extend(preferences.narrowing_notice(selection.region_sizes(population)));
        return Ok(Advice { notices, is_needless: false, spared });
    }
    let survey =
        listing::survey(tx, (stored.as_ref().map(|stored| stored.key), population), (start, template), |_| false)
            .await?;
    notices.extend(preferences.narrowing_notice(survey.chosen.values().copied()));
    if start.plan.changes_overrides() {
        check_layers(start, &survey.layers(), template, &mut notices)?;
    }
    let outsiders = survey.outsiders(population);
    if is_manifest {
        notices.extend(survey.manifest_notices(if submission.prune { 0 } else { outsiders }));
    }
    let is_needless = is_manifest && !survey.has_effect && stored.as_ref().is_some_and(|stored| stored.set == *set);
    Ok(Advice { notices, is_needless, spared: spared.filter(|_| outsiders > 0) })
}

fn check_layers(start: &Start, all: &[Layers], template: &Template, notices: &mut Vec<String>) -> Result<()> {
    for layers in all {
        notices.extend(start.check_instance(layers, template)?.filter(|notice| !notices.contains(notice)));
    }
    Ok(())
}
