//! Checks a submitted request against its set, and says what it would meet. Nothing here writes.

use super::operations::view;
use super::submit::Submission;
use super::{OperationView, Service, authorize_settings, standing};
use crate::error::Result;
use crate::lifecycle::candidates::Candidates;
use crate::lifecycle::queueing::Turn;
use crate::lifecycle::starting::Resolved;
use crate::lifecycle::{LoadedCircumstances, prerequisites, queueing};
use crate::store::operations::{self};
use crate::store::sets::{self, StoredSet};
use crate::store::{Transaction, instances, queue};
use stackfleet_domain::ids::SetName;
use stackfleet_domain::operation::{Change, ConflictScope, Layers, Pruning, Request, Start, Survey, resolve};
use stackfleet_domain::refusal::Refusal;
use stackfleet_domain::set::Circumstances;
use stackfleet_domain::values::Values;
use stackfleet_template::Template;
use std::sync::Arc;

pub(super) enum Examined {
    /// The same request came before, with the same id.
    Repeat(Vec<OperationView>),
    Validated(Box<Validated>),
}

pub(super) struct Validated {
    /// `None` if the request is a manifest that creates the set.
    pub stored: Option<StoredSet>,
    pub loaded: LoadedCircumstances,
    pub scope: ConflictScope,
    pub turn: Turn,
    pub start: Start,
    pub template: Arc<Template>,
}

impl Validated {
    pub fn resolved(&self) -> Resolved<'_> {
        Resolved { stored: self.stored.as_ref(), loaded: &self.loaded, start: &self.start, template: &self.template }
    }
}

impl Service {
    /// `going_first` are the sets that the caller changes first. It is empty for the check that counts, under the write lock.
    pub(super) async fn examine(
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

/// Refuses a request that has to wait, if it may not be queued or the queue is full.
async fn check_queue(tx: &mut Transaction, stored: &StoredSet, submission: &Submission) -> Result<()> {
    if submission.refuse_if_busy || submission.request.needs_idle_set(&stored.set.settings) {
        queue::last_unfinished(tx, stored.key, None).await?.map_or(Ok(()), |(_, id)| Err(Refusal::Busy(id)))?;
    }
    Ok(Request::check_queue(queue::length(tx, stored.key).await?)?)
}

/// Looks at the instances that the request would meet, if that can tell anything. Also returns notices for the caller.
pub(super) async fn survey(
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
