//! Checks a request, and stores it as an operation.
//!
//! The checks run twice. The first time is on a snapshot, where they may take as long as the set is
//! large. The second is under the write lock, without looking at instances, in case the set changed.

use std::collections::BTreeSet;

use stackfleet_domain::driver::Driver;
use stackfleet_domain::ids::{OperationId, OperationKey, SetName};
use stackfleet_domain::operation::{Assessment, Change, Needed, Pruning, Request, resolve};
use stackfleet_domain::plan::Plan;
use stackfleet_domain::refusal::Refusal;
use stackfleet_domain::targets::Targets;
use uuid::Uuid;

use super::examination::{Examined, Validated, survey};
use super::operations::view;
use super::planning::PlanExtras;
use super::{OperationView, Service, SetRef, planning, stamp};
use crate::cache::{Files, Upload};
use crate::error::Result;
use crate::lifecycle::queueing::Turn;
use crate::lifecycle::starting::{self, Resolved};
use crate::store::Transaction;
use crate::store::operations::{self, NewOperation};
use crate::store::sets::{self};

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

async fn latest_change(tx: &mut Transaction, submission: &Submission) -> Result<Option<OperationKey>> {
    let Some(stored) = submission.set.find_active(tx).await? else { return Ok(None) };
    Ok(operations::latest_change(tx, stored.key, &submission.id, None).await?.map(|operation| operation.key))
}
