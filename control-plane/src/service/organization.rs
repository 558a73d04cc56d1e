//! Changes the organization, and queues what auto-deployment makes of that in the same transaction.

use std::sync::Arc;

use stackfleet_domain::{
    Caller, Change, Forecast, Losses, OperationId, OperationKey, Organization, OrganizationChange, Refusal, Request,
    SetName, Turnover, dependency_order, resolve,
};
use uuid::Uuid;

use super::operations::view;
use super::sets::drop_dependencies;
use super::{OperationView, Service, stamp};

use crate::error::Result;
use crate::scheduler::launch::Surroundings;
use crate::scheduler::listing;
use crate::store::operations::{self, NewOperation};
use crate::store::sets::{self, StoredSet};
use crate::store::{Transaction, organization, queue};

pub(crate) struct Reorganized {
    pub turnover: Turnover,
    pub operations: Vec<OperationView>,
    /// In place of the operations, in a dry run.
    pub forecasts: Vec<(SetName, Forecast)>,
}

impl Service {
    pub async fn describe_organization(&self, caller: &Caller) -> Result<Arc<Organization>> {
        let organization =
            self.catalog.organization(&mut self.store.read().await?).await?.ok_or(Refusal::NoOrganization)?;
        organization.access.check_may_read(caller)?;
        Ok(organization)
    }

    pub async fn reorganize(
        &self,
        caller: Caller,
        change: OrganizationChange,
        (is_confirmed, is_dry_run): (bool, bool),
        traceparent: String,
    ) -> Result<Reorganized> {
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let access = organization::access(&mut tx).await?;
            access.check_may_change(&caller)?;
            let before = service.catalog.organization(&mut tx).await?;
            let after = change.apply(before.as_deref())?;
            let mut done = Reorganized {
                turnover: after.turnover_since(before.as_deref()),
                operations: Vec::new(),
                forecasts: Vec::new(),
            };
            if before.as_deref() == Some(&after) {
                return Ok(done);
            }
            let after = service.catalog.replace_organization(&mut tx, after).await?;
            let management = &after.access.management;
            if *management != access.management {
                for StoredSet { set, .. } in sets::active(&mut tx, management).await? {
                    let scope = stackfleet_domain::Scope { administrator: access.management.clone(), ..set.scope };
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
                (done.operations, losses) = service.follow(&mut tx, (&before, &after), &caller, &traceparent).await?;
                if !is_confirmed && !is_dry_run {
                    losses.check_unconfirmed(&before, &after)?;
                }
            }
            if is_dry_run {
                for OperationView { set, operation, .. } in std::mem::take(&mut done.operations) {
                    done.forecasts.push((set, service.forecast_queued(&mut tx, &operation).await?));
                }
                return Ok(done);
            }
            tx.commit().await?;
            service.scheduler.wake();
            Ok(done)
        })
        .await
    }

    /// An operation waits only for earlier ones, so they are stored in the order in which they must
    /// run: deletes with dependants first, and then creates with dependencies first.
    async fn follow(
        &self,
        tx: &mut Transaction,
        (before, after): (&Organization, &Organization),
        caller: &Caller,
        traceparent: &str,
    ) -> Result<(Vec<OperationView>, Losses)> {
        let all = sets::active(tx, &after.access.management).await?;
        let changed = after.changed_since(before);
        let order = dependency_order(&all.iter().map(|stored| &stored.set).collect::<Vec<_>>());
        let reactions = order.into_iter().map(|index| &all[index]).flat_map(|stored| {
            stored.set.react(&changed, before, after).into_iter().map(move |request| (stored, request))
        });
        let (joins, leaves): (Vec<_>, Vec<_>) =
            reactions.partition(|(_, request)| matches!(request.change, Change::Join(_)));

        let (mut views, mut losses) = (Vec::new(), Losses::default());
        let mut queued: Vec<(OperationKey, _)> = Vec::new();
        for (stored, mut request) in leaves.into_iter().rev().chain(joins) {
            if self.is_idle_and_unaffected(tx, stored, &request).await? {
                continue;
            }
            let footprint = request.footprint(&stored.set, Some(after));
            if let Change::Join(movement) | Change::Leave { movement, .. } = &mut request.change {
                movement.after =
                    queued.iter().filter(|(_, earlier)| footprint.depends_on(earlier)).map(|(key, _)| *key).collect();
            }
            losses.add(&request);
            let id = &OperationId::generated(Uuid::new_v4());
            let new = NewOperation {
                set: stored.key,
                id,
                action: request.action(false),
                request: &request,
                expected: None,
                traceparent,
                footprint: &footprint,
                blocker: None,
            };
            let key = operations::insert(tx, new, stamp(caller)).await?;
            queued.push((key, footprint));
            let operation = operations::get(tx, key).await?;
            views.push(view(tx, stored, operation).await?);
        }
        Ok((views, losses))
    }

    async fn forecast_queued(&self, tx: &mut Transaction, operation: &operations::Operation) -> Result<Forecast> {
        let (stored, request) = (sets::get(tx, operation.set).await?, operations::request(tx, operation.key).await?);
        let surroundings = Surroundings::of_request(tx, &self.catalog, &stored, &request).await?;
        let template = self.catalog.get(tx, &stored.set.definition.template).await?;
        let start = resolve(&request, operation.action, &stored.set, &template, &surroundings.circumstances())?;
        self.forecast(tx, (Some(&stored), &surroundings), (&[start], &template), Default::default()).await
    }

    /// Keeps operations that would do nothing out of a set's history.
    async fn is_idle_and_unaffected(
        &self,
        tx: &mut Transaction,
        stored: &StoredSet,
        request: &Request,
    ) -> Result<bool> {
        if queue::last_unfinished(tx, stored.key, None).await?.is_some() {
            return Ok(false);
        }
        let surroundings = Surroundings::load(tx, &self.catalog, &stored.set.scope, Some(stored.key), None).await?;
        let template = self.catalog.get(tx, &stored.set.definition.template).await?;
        let Ok(start) = resolve(request, request.action(false), &stored.set, &template, &surroundings.circumstances())
        else {
            return Ok(false);
        };
        let survey = listing::survey(tx, (Some(stored.key), &surroundings.population), (&start, &template), |survey| {
            survey.has_effect
        })
        .await?;
        Ok(!survey.has_effect)
    }
}
