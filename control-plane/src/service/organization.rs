//! Changes the organization, and queues what auto-deployment makes of that in the same transaction.

use std::sync::Arc;

use stackfleet_domain::access::Caller;
use stackfleet_domain::ids::{OperationId, OperationKey, SetName};
use stackfleet_domain::operation::{Losses, Request, resolve};
use stackfleet_domain::organization::{Organization, OrganizationChange, Turnover};
use stackfleet_domain::plan::Plan;
use stackfleet_domain::refusal::Refusal;
use uuid::Uuid;

use super::operations::view;
use super::sets::drop_dependencies;
use super::{OperationView, Service, stamp};

use crate::error::Result;
use crate::lifecycle::LoadedCircumstances;
use crate::lifecycle::candidates::Candidates;
use crate::lifecycle::starting::Resolved;
use crate::store::operations::{self, NewOperation};
use crate::store::sets::{self, StoredSet};
use crate::store::{Transaction, organization, queue};
use stackfleet_domain::operation::automatic_requests;

pub(crate) struct Reorganization {
    pub caller: Caller,
    pub change: OrganizationChange,
    /// Whether the caller accepts that it may delete many stacks.
    pub is_confirmed: bool,
    pub is_dry_run: bool,
    pub traceparent: String,
}

pub(crate) struct Reorganized {
    pub turnover: Turnover,
    pub operations: Vec<OperationView>,
    /// What each set would do. A dry run returns these in place of the operations.
    pub plans: Vec<(SetName, Plan)>,
}

impl Service {
    pub async fn describe_organization(&self, caller: &Caller) -> Result<Arc<Organization>> {
        let organization =
            self.caches.organization.get(&mut self.store.read().await?).await?.ok_or(Refusal::NoOrganization)?;
        organization.access.check_may_read(caller)?;
        Ok(organization)
    }

    pub async fn reorganize(&self, request: Reorganization) -> Result<Reorganized> {
        let Reorganization { caller, change, is_confirmed, is_dry_run, traceparent } = request;
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let access = organization::access(&mut tx).await?;
            access.check_may_change(&caller)?;
            let before = service.caches.organization.get(&mut tx).await?;
            let after = change.apply(before.as_deref())?;
            let mut done = Reorganized {
                turnover: after.turnover_since(before.as_deref()),
                operations: Vec::new(),
                plans: Vec::new(),
            };
            if before.as_deref() == Some(&after) {
                return Ok(done);
            }
            let after = service.caches.organization.replace(&mut tx, after).await?;
            let management = &after.access.management;
            if *management != access.management {
                for StoredSet { set, .. } in sets::active(&mut tx, management).await? {
                    let scope =
                        stackfleet_domain::access::Scope { administrator: access.management.clone(), ..set.scope };
                    sets::find(&mut tx, &scope, &set.name, None)
                        .await?
                        .map_or(Ok(()), |_| Err(Refusal::NameTaken(set.name)))?;
                }
                sets::hand_over(&mut tx, &access.management, management).await?;
            }
            if access.is_trusted && !after.access.is_trusted {
                drop_dependencies(&mut tx, &caller, management, |_| true).await?;
            }
            if let Some(before) = before {
                let losses;
                (done.operations, losses) = service.follow(&mut tx, &before, &after, &caller, &traceparent).await?;
                if !is_confirmed && !is_dry_run {
                    losses.check_unconfirmed(&before, &after)?;
                }
            }
            if is_dry_run {
                for OperationView { set, operation, .. } in std::mem::take(&mut done.operations) {
                    done.plans.push((set, service.plan_queued(&mut tx, &operation).await?));
                }
                return Ok(done);
            }
            tx.commit().await?;
            service.scheduler.wake();
            Ok(done)
        })
        .await
    }

    /// Queues the operations by which auto-deployment follows a change.
    async fn follow(
        &self,
        tx: &mut Transaction,
        before: &Organization,
        after: &Organization,
        caller: &Caller,
        traceparent: &str,
    ) -> Result<(Vec<OperationView>, Losses)> {
        let all = sets::active(tx, &after.access.management).await?;
        let declared: Vec<_> = all.iter().map(|stored| &stored.set).collect();
        let ordered: Vec<_> = declared.iter().map(|set| set.with_implied_dependencies(&declared)).collect();
        let requests = automatic_requests(&ordered.iter().collect::<Vec<_>>(), before, after);
        let (mut views, mut losses) = (Vec::new(), Losses::default());
        let mut queued: Vec<(OperationKey, _)> = Vec::new();
        for (index, mut request) in requests {
            let stored = &all[index];
            if self.is_idle_and_unaffected(tx, stored, &request).await? {
                continue;
            }
            let scope = request.conflict_scope(&ordered[index], Some(after));
            request.note_prerequisites(&scope, &queued);
            losses.add(&request);
            let id = &OperationId::generated(Uuid::new_v4());
            let new = NewOperation {
                set: stored.key,
                id,
                action: request.action(false),
                request: &request,
                expected: None,
                settings: &stored.set.settings,
                traceparent,
                scope: &scope,
                blocker: None,
            };
            let key = operations::insert(tx, new, stamp(caller)).await?;
            queued.push((key, scope));
            let operation = operations::get(tx, key).await?;
            views.push(view(tx, stored, operation).await?);
        }
        Ok((views, losses))
    }

    async fn plan_queued(&self, tx: &mut Transaction, operation: &operations::Operation) -> Result<Plan> {
        let (stored, request) = (sets::get(tx, operation.set).await?, operations::request(tx, operation.key).await?);
        let loaded = LoadedCircumstances::of_request(tx, &self.caches, &stored, &request, None).await?;
        let template = self.caches.templates.get(tx, &stored.set.definition.template).await?;
        let start = resolve(&request, operation.action, &stored.set, &template, &loaded.circumstances())?;
        let resolved = Resolved { stored: Some(&stored), loaded: &loaded, start: &start, template: &template };
        self.plan(tx, resolved, Default::default()).await
    }

    /// Whether the set has no unfinished operation and the request would do nothing. Such requests are not queued,
    /// which keeps them out of the set's history.
    async fn is_idle_and_unaffected(
        &self,
        tx: &mut Transaction,
        stored: &StoredSet,
        request: &Request,
    ) -> Result<bool> {
        if queue::last_unfinished(tx, stored.key, None).await?.is_some() {
            return Ok(false);
        }
        let loaded = LoadedCircumstances::load(tx, &self.caches, Some(stored.key)).await?;
        let template = self.caches.templates.get(tx, &stored.set.definition.template).await?;
        let Ok(start) = resolve(request, request.action(false), &stored.set, &template, &loaded.circumstances()) else {
            return Ok(false);
        };
        let resolved = Resolved { stored: Some(stored), loaded: &loaded, start: &start, template: &template };
        let survey = Candidates::of(resolved).survey(tx, |survey| survey.has_effect).await?;
        Ok(!survey.has_effect)
    }
}
