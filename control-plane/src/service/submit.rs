//! Checks a request, and stores it as an operation.
//!
//! The checks run twice. The first time is on a snapshot, where they may take as long as the set is
//! large. The second is under the write lock, without looking at instances, in case the set changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use stackfleet_domain::driver::Driver;
use stackfleet_domain::ids::{OperationId, OperationKey, SetName};
use stackfleet_domain::operation::{
    Assessment, Change, ConflictScope, Layers, Needed, Pruning, Request, Start, Survey, resolve,
};
use stackfleet_domain::plan::Plan;
use stackfleet_domain::refusal::Refusal;
use stackfleet_domain::set::Circumstances;
use stackfleet_domain::targets::Targets;
use stackfleet_domain::values::Values;
use stackfleet_template::Template;
use uuid::Uuid;

use super::operations::view;
use super::planning::PlanExtras;
use super::{OperationView, Service, SetRef, authorize_settings, planning, stamp, standing};
use crate::cache::{Files, Upload};
use crate::error::Result;
use crate::lifecycle::candidates::Candidates;
use crate::lifecycle::queueing::Turn;
use crate::lifecycle::starting::{self, Resolved};
use crate::lifecycle::{LoadedCircumstances, prerequisites, queueing};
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
    pub pruning: Pruning,
    pub traceparent: String,
    pub plan_options: PlanOptions,
}

/// Whether a request is a dry run, and which preview or earlier plan it refers to.
#[derive(Default)]
pub(crate) struct PlanOptions {
    pub is_dry_run: bool,
    pub preview: Option<OperationId>,
    /// The fingerprint of an earlier plan. The request is refused unless its plan is still the same.
    pub fingerprint: Option<String>,
    /// The sets that the caller changes before this one.
    pub going_first: Vec<SetName>,
}

#[derive(Default)]
pub(crate) struct Submitted {
    /// A manifest can give none, or two. Any other request gives one.
    pub operations: Vec<OperationView>,
    pub notices: Vec<String>,
    /// A dry run returns this in place of the operations.
    pub plan: Option<Plan>,
}

enum Examined {
    /// The same request came before, with the same id.
    Repeat(Vec<OperationView>),
    Validated(Box<Validated>),
}

struct Validated {
    /// `None` if the request is a manifest that creates the set.
    stored: Option<StoredSet>,
    loaded: LoadedCircumstances,
    scope: ConflictScope,
    turn: Turn,
    start: Start,
    template: Arc<Template>,
}

impl Validated {
    fn resolved(&self) -> Resolved<'_> {
        Resolved { stored: self.stored.as_ref(), loaded: &self.loaded, start: &self.start, template: &self.template }
    }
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
            pruning: Pruning::No,
            traceparent: String::new(),
            plan_options: PlanOptions::default(),
        }
    }
}

impl Service {
    pub async fn submit(&self, submission: Submission) -> Result<Submitted> {
        let _turn = self.throttle.turn(submission.plan_options.is_dry_run).await;
        // Boxed, so that requests waiting for their turn take little memory.
        Box::pin(self.submit_now(submission)).await
    }

    async fn submit_now(&self, mut submission: Submission) -> Result<Submitted> {
        let mut tx = self.store.read().await?;
        let validated = match self.examine(&mut tx, &submission, &submission.plan_options.going_first).await? {
            Examined::Repeat(operations) => return Ok(Submitted { operations, ..Submitted::default() }),
            Examined::Validated(validated) => validated,
        };
        let (survey, mut notices) = survey(&mut tx, &validated, &submission).await?;
        let assessment = Assessment {
            request: &submission.request,
            start: &validated.start,
            stored: validated.stored.as_ref().map(|stored| &stored.set),
            population: &validated.loaded.population,
            survey: survey.as_ref(),
            pruning: submission.pruning,
        };
        notices.extend(submission.upload.iter().filter(|_| !assessment.is_needless()).flat_map(Upload::notices));
        let PlanOptions { is_dry_run, fingerprint, going_first, .. } = &submission.plan_options;
        let mut planned_after = None;
        if *is_dry_run || fingerprint.is_some() {
            let plan = self.plan_submission(&mut tx, &validated, &submission, assessment.spared(), going_first).await?;
            let Some(fingerprint) = fingerprint.as_ref().filter(|_| !is_dry_run) else {
                return Ok(Submitted { operations: Vec::new(), notices, plan: Some(plan) });
            };
            plan.check_fingerprint(fingerprint, submission.pruning, validated.turn.blocker.is_some())?;
            planned_after = Some(latest_change(&mut tx, &submission).await?);
        }
        if assessment.could_pass_protect() {
            // The sets that were to go first have done so, and their outputs are known.
            self.plan_submission(&mut tx, &validated, &submission, assessment.spared(), &[])
                .await?
                .check_objections()?;
        }
        drop(tx);
        let spared = match assessment.needed() {
            Needed::Nothing if submission.request.is_preview => return Ok(Submitted::default()),
            Needed::Nothing => return Ok(Submitted { notices, ..Submitted::default() }),
            Needed::Operation => None,
            Needed::OperationThenPrune { spared } => Some(spared),
            Needed::Prune { spared } => {
                let before = validated.stored.as_ref().map(|stored| &stored.set);
                submission.request =
                    submission.request.prune(spared, None, before).expect("only a manifest is needless");
                submission.id = submission.id.of_prune();
                None
            }
        };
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
        Ok(Submitted { operations: self.uninterrupted(write).await?, notices, plan: None })
    }

    async fn plan_submission(
        &self,
        tx: &mut Transaction,
        validated: &Validated,
        submission: &Submission,
        spared: Option<&Targets>,
        going_first: &[SetName],
    ) -> Result<Plan> {
        let (Validated { stored, loaded, start, template, .. }, request) = (validated, &submission.request);
        let prune =
            spared.and_then(|spared| request.prune(spared.clone(), None, stored.as_ref().map(|stored| &stored.set)));
        let prune = prune
            .map(|prune| resolve(&prune, prune.action(false), &start.set, template, &loaded.circumstances()))
            .transpose()?;
        let previews = match &submission.plan_options.preview {
            Some(id) => planning::previews(tx, stored.as_ref(), id, request).await?,
            None => Default::default(),
        };
        let extras = PlanExtras { prune: prune.as_ref(), previews, going_first };
        // A manifest that is only to be pruned deploys nothing, whatever is behind.
        let pruning_only = (submission.pruning == Pruning::Only).then(|| start.without_targets());
        let mut plan = self
            .plan(tx, Resolved { start: pruning_only.as_ref().unwrap_or(start), ..validated.resolved() }, extras)
            .await?;
        if let Change::Apply { rules, .. } = &request.change {
            plan.excluded_accounts = rules.iter().flat_map(|rule| &rule.exclude).collect::<BTreeSet<_>>().len() as u32;
        }
        plan.caveats.extend(validated.turn.blocker.map(|_| {
            "it would wait for other operations, and this is how the instances stand before those".to_owned()
        }));
        Ok(plan)
    }

    /// `going_first` is as in [`PlanOptions`]. It is empty for the check that counts, under the write lock.
    async fn examine(
        &self,
        tx: &mut Transaction,
        submission: &Submission,
        going_first: &[SetName],
    ) -> Result<Examined> {
        let Submission { set, driver, request, upload, .. } = submission;
        let Some(stored) = set.find_active(tx).await? else {
            let (Change::Apply { patch, .. }, Some(upload)) = (&request.change, upload) else { Err(set.not_found())? };
            let (new, loaded) = self.draft(tx, set, *driver, patch, &upload.template, request.needs_peers()).await?;
            if sets::find(tx, &new.scope, &new.name, None).await?.is_some() {
                Err(Refusal::NameTaken(new.name.clone()))?;
            }
            let circumstances = Circumstances { going_first, ..loaded.circumstances() };
            let mut start = resolve(request, request.action(true), &new, &upload.template, &circumstances)?;
            prerequisites::hold_back(tx, request, &mut start, going_first).await?;
            let scope = request.conflict_scope(&new, None);
            return Ok(Examined::Validated(Box::new(Validated {
                stored: None,
                loaded,
                scope,
                turn: Turn::default(),
                start,
                template: upload.template.clone(),
            })));
        };
        stored.set.check_driver(*driver)?;
        let earlier = repeated(tx, &stored, submission).await?;
        if !earlier.is_empty() {
            return Ok(Examined::Repeat(earlier));
        }

        let standing = match request.needs_peers() {
            true => Some(standing(tx, &set.caller).await?),
            false => None,
        };
        let loaded = LoadedCircumstances::of_request(tx, &self.caches, &stored, request, standing.as_ref()).await?;
        let scope = request.conflict_scope(&stored.set, loaded.organization.as_deref());
        let turn = queueing::turn(tx, &stored, queueing::NEWEST, request, &scope).await?;
        let blocker = turn.blocker;
        let (mut expected, mut circumstances) =
            (stored.set.clone(), Circumstances { going_first, ..loaded.circumstances() });
        if blocker.is_some() {
            check_queue(tx, &stored, submission).await?;
            if let Some(queued) = queue::expected(tx, stored.key).await? {
                (expected.definition, expected.settings) = queued;
            }
            // Nobody knows yet which instances a queued request will meet.
            circumstances.population = Circumstances::NONE.population;
        }
        let template = match upload {
            Some(upload) => upload.template.clone(),
            None => self.caches.templates.get(tx, request.template(&expected, &circumstances)).await?,
        };
        let action = request.action(loaded.population.is_empty() && blocker.is_none());
        let mut start = resolve(request, action, &expected, &template, &circumstances)?;
        authorize_settings(tx, &set.caller, &start.set).await?;
        if blocker.is_none() {
            prerequisites::hold_back(tx, request, &mut start, going_first).await?;
            start.execution.overtakes = turn.overtakes.clone();
            if request.is_settings_only && queue::expected(tx, stored.key).await?.is_some() {
                start.notices.push(
                    "this goes ahead of a queued change of the set, which may set these settings again".to_owned(),
                );
            }
        }
        Ok(Examined::Validated(Box::new(Validated { stored: Some(stored), loaded, scope, turn, start, template })))
    }

    /// Checks the request again under the write lock, stores it, and starts it if nothing blocks it. With `spared`, a
    /// manifest is followed by a prune of the instances outside those targets.
    pub(super) async fn enqueue(
        &self,
        tx: &mut Transaction,
        submission: &Submission,
        spared: Option<Targets>,
    ) -> Result<Vec<OperationView>> {
        let Submission { request, id, traceparent, .. } = submission;
        let stamp = stamp(&submission.set.caller);
        let Validated { stored, scope, turn: Turn { blocker, .. }, start, template, loaded } =
            match self.examine(tx, submission, &[]).await? {
                Examined::Repeat(operations) => return Ok(operations),
                Examined::Validated(validated) => *validated,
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
            action: start.execution.action,
            request,
            expected,
            settings: &start.set.settings,
            traceparent,
            scope: &scope,
            blocker,
        };
        let mut keys = vec![operations::insert(tx, new, stamp).await?];
        if blocker.is_none() {
            let resolved = Resolved { stored: Some(&stored), loaded: &loaded, start: &start, template: &template };
            starting::start(tx, keys[0], resolved, stamp).await?;
        }
        if let Some(request) = &spared.and_then(|spared| request.prune(spared, Some(keys[0]), Some(&stored.set))) {
            let new = NewOperation {
                set: stored.key,
                id: &id.of_prune(),
                action: request.action(false),
                request,
                expected: None,
                settings: &start.set.settings,
                traceparent,
                scope: &scope,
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
    for id in
        [submission.id.clone()].into_iter().chain((submission.pruning != Pruning::No).then(|| submission.id.of_prune()))
    {
        let Some(operation) = operations::find(tx, stored.key, &id).await? else { continue };
        let first = operations::request(tx, operation.key).await?;
        submission.request.check_repeats(&submission.id, &first, &id)?;
        found.push(view(tx, stored, operation).await?);
    }
    Ok(found)
}

async fn latest_change(tx: &mut Transaction, submission: &Submission) -> Result<Option<OperationKey>> {
    let Some(stored) = submission.set.find_active(tx).await? else { return Ok(None) };
    Ok(operations::latest_change(tx, stored.key, &submission.id, None).await?.map(|operation| operation.key))
}

/// Refuses a request that has to wait, if it may not be queued or the queue is full.
async fn check_queue(tx: &mut Transaction, stored: &StoredSet, submission: &Submission) -> Result<()> {
    if submission.refuse_if_busy || submission.request.needs_idle_set(&stored.set.settings) {
        queue::last_unfinished(tx, stored.key, None).await?.map_or(Ok(()), |(_, id)| Err(Refusal::Busy(id)))?;
    }
    Ok(Request::check_queue(queue::length(tx, stored.key).await?)?)
}

/// Looks at the instances that the request would meet, if that can tell anything. Also returns notices for the caller.
async fn survey(
    tx: &mut Transaction,
    validated: &Validated,
    submission: &Submission,
) -> Result<(Option<Survey>, Vec<String>)> {
    let Validated {
        stored,
        loaded: LoadedCircumstances { population, organization, .. },
        turn: Turn { blocker, .. },
        start,
        template,
        ..
    } = validated;
    let Start { set, selection, preferences, .. } = start;
    let mut notices = start.notices.clone();
    notices.extend(submission.request.target_hints(set, organization.as_deref(), submission.plan_options.is_dry_run));
    if blocker.is_none() && (selection.is_manifest() || !submission.request.preferences.is_empty()) {
        notices.extend(preferences.order_notice(&selection.regions(population)));
    }
    if let Some(stored) = stored.as_ref().filter(|stored| blocker.is_none() && stored.set.revision != set.revision) {
        let mut layers = instances::layers(tx, stored.key).await?;
        // A manifest brings rule values of its own, which have been checked.
        layers.iter_mut().filter(|_| selection.is_manifest()).for_each(|layers| layers.rule_values = Values::default());
        check_layers(start, &layers, template, &mut notices)?;
    }
    // If the request has to wait, the present instances say nothing about those that it will meet.
    if blocker.is_some() || !(selection.needs_survey() || start.execution.changes_overrides()) {
        notices.extend(preferences.narrowing_notice(selection.region_sizes(population)));
        return Ok((None, notices));
    }
    let survey = Candidates::of(validated.resolved()).survey(tx, |_| false).await?;
    notices.extend(preferences.narrowing_notice(survey.chosen.values().copied()));
    if start.execution.changes_overrides() {
        check_layers(start, &survey.layers(), template, &mut notices)?;
    }
    if selection.is_manifest() {
        notices.extend(survey.manifest_notices(if submission.pruning == Pruning::No {
            survey.outsiders(population)
        } else {
            0
        }));
    }
    Ok((Some(survey), notices))
}

fn check_layers(start: &Start, all: &[Layers], template: &Template, notices: &mut Vec<String>) -> Result<()> {
    for layers in all {
        notices.extend(start.check_instance(layers, template)?.filter(|notice| !notices.contains(notice)));
    }
    Ok(())
}
