//! Requests about stack sets that start no operation.

use std::sync::Arc;

use stackfleet_domain::access::Caller;
use stackfleet_domain::driver::Driver;
use stackfleet_domain::ids::{AccountId, OperationId, RequestToken, Revision, SetId, SetKey, SetName, StackId};
use stackfleet_domain::operation::{Change, Creation, Request};
use stackfleet_domain::refusal::Refusal;
use stackfleet_domain::set::{AWAITED_TEMPLATE, ReleaseQuery, SetPatch, SetStatus, StackSet};
use stackfleet_domain::targets::Population;
use stackfleet_template::Template;
use uuid::Uuid;

use super::{OperationView, Page, Parameters, Service, SetRef, Submission, authorize_settings, stamp, standing};
use crate::cache::{Files, Upload};
use crate::error::Result;
use crate::lifecycle::LoadedCircumstances;
use crate::store::sets::{self, StoredSet};
use crate::store::{Transaction, queue, releases, templates};

pub(crate) struct NewSet {
    pub caller: Caller,
    pub name: SetName,
    pub driver: Option<Driver>,
    pub patch: SetPatch,
    pub upload: Option<Upload>,
    pub files: Files,
    /// An existing stack to make the set from, in place of a template.
    pub stack: Option<StackId>,
    pub token: Option<RequestToken>,
    pub traceparent: String,
    pub is_dry_run: bool,
}

pub(crate) struct SetView {
    pub stored: StoredSet,
    pub population: Population,
    /// Empty in lists.
    pub parameters: Parameters,
    /// Where a rollback would go. Only the description of one set has it.
    pub last_good: Option<Revision>,
}

impl Service {
    /// A set that is made from a stack comes with the operation that imports it.
    pub async fn create_set(&self, new: NewSet) -> Result<(SetView, Option<OperationView>)> {
        let NewSet { caller, name, driver, mut patch, upload, files, stack, token, traceparent, is_dry_run } = new;
        let upload = match (upload, &stack) {
            (Some(upload), None) => upload,
            (None, Some(_)) => self.caches.templates.check(AWAITED_TEMPLATE.to_owned()).await?,
            _ => Err(Refusal::invalid(
                "template",
                "a new stack set needs either a template, or a stack to be made from",
            ))?,
        };
        patch.template = Some(upload.digest.clone());
        let set = SetRef { caller, name, uuid: None };
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let (new, _) =
                service.draft(&mut tx, &set, driver, &patch, &upload.template, patch.names_dependencies()).await?;
            let stored = match sets::find(&mut tx, &new.scope, &new.name, None).await? {
                None => {
                    upload.store(&mut tx).await?;
                    files.store(&mut tx).await?;
                    sets::insert(&mut tx, new, token, stamp(&set.caller)).await?
                }
                Some(stored) => {
                    let first = Creation { set: &stored.set, token: stored.request_token.as_ref() };
                    Creation { set: &new, token: token.as_ref() }.check_repeats(&first)?;
                    stored
                }
            };
            let mut operation = None;
            if let Some(stack) = stack {
                let change = Change::Import { stacks: vec![stack], units: Vec::new(), defines_set: true };
                let request = Request::new(change);
                // Named after the set, so that a repeated request finds it.
                let submission = Submission {
                    id: OperationId::generated(stored.set.uuid),
                    traceparent,
                    ..Submission::new(set, request)
                };
                operation = service.enqueue(&mut tx, &submission, None).await?.pop();
            }
            let view = service.view_set(&mut tx, stored).await?;
            if is_dry_run {
                return Ok((view, None));
            }
            tx.commit().await?;
            service.scheduler.wake();
            Ok((view, operation))
        })
        .await
    }

    /// Builds and checks a new set, without storing it.
    pub(super) async fn draft(
        &self,
        tx: &mut Transaction,
        set: &SetRef,
        driver: Option<Driver>,
        patch: &SetPatch,
        template: &Template,
        needs_peers: bool,
    ) -> Result<(StackSet, LoadedCircumstances)> {
        let standing = standing(tx, &set.caller).await?;
        let mut loaded = LoadedCircumstances::load(tx, &self.caches, None).await?;
        if needs_peers {
            loaded.load_peers(tx, &standing.scope, |other| standing.sees(other)).await?;
        }
        let (id, driver) =
            (SetId { name: set.name.clone(), uuid: Uuid::new_v4() }, driver.unwrap_or(self.default_driver));
        let new = StackSet::new(standing.scope.clone(), id, driver, patch, template, &loaded.circumstances())?;
        authorize_settings(tx, &set.caller, &new).await?;
        Ok((new, loaded))
    }

    /// Returns the set, its parsed template and the template's text.
    pub async fn describe_set(&self, set: &SetRef) -> Result<(SetView, Arc<Template>, String)> {
        let mut tx = self.store.read().await?;
        let stored = set.get(&mut tx).await?;
        let body = templates::body(&mut tx, &stored.set.definition.template).await?.unwrap_or_default();
        let template = self.caches.templates.get(&mut tx, &stored.set.definition.template).await?;
        let releases = releases::load(&mut tx, stored.key, stored.set.revision, ReleaseQuery::Rollback(None)).await?;
        let last_good = releases.last_good().ok().map(|release| release.revision);
        Ok((SetView { last_good, ..self.view_set(&mut tx, stored).await? }, template, body))
    }

    pub async fn list_sets(
        &self,
        caller: &Caller,
        status: Option<SetStatus>,
        after: Option<SetKey>,
        size: usize,
    ) -> Result<Page<SetView, SetKey>> {
        let mut tx = self.store.read().await?;
        let standing = standing(&mut tx, caller).await?;
        let found = sets::page(&mut tx, &standing.scope, status, after, size + 1).await?;
        let mut populations =
            sets::populations(&mut tx, found.iter().map(|stored| stored.key).collect::<Vec<_>>()).await?;
        let view = |stored: StoredSet| SetView {
            population: populations.remove(&stored.key).unwrap_or_default(),
            parameters: Vec::new(),
            last_good: None,
            stored,
        };
        let mut page = Page::of(found.into_iter().map(view).collect(), size, |view| view.stored.key);
        page.items.retain(|view| standing.sees(&view.stored.set));
        Ok(page)
    }

    /// Returns whether there was such a set.
    pub async fn delete_set(&self, set: SetRef, is_dry_run: bool) -> Result<bool> {
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let Some(stored) = set.find_active(&mut tx).await? else { return Ok(false) };
            if let Some((_, id)) = queue::last_unfinished(&mut tx, stored.key, None).await? {
                Err(Refusal::Busy(id))?;
            }
            let instances = sets::population(&mut tx, stored.key).await?.into_values().map(u64::from).sum();
            if instances > 0 {
                Err(Refusal::SetNotEmpty { instances })?;
            }
            sets::mark_deleted(&mut tx, stored.key, stamp(&set.caller)).await?;
            drop_dependencies(&mut tx, &set.caller, &stored.set.scope.administrator, |id| id.uuid == stored.set.uuid)
                .await?;
            if !is_dry_run {
                tx.commit().await?;
            }
            Ok(true)
        })
        .await
    }

    async fn view_set(&self, tx: &mut Transaction, stored: StoredSet) -> Result<SetView> {
        let definition = &stored.set.definition;
        let template = self.caches.templates.get(tx, &definition.template).await?;
        let parameters = definition.effective(&template, &[]);
        Ok(SetView { population: sets::population(tx, stored.key).await?, parameters, last_good: None, stored })
    }
}

/// Removes the dependencies that `is_dropped` picks from all of an administrator's active sets.
pub(super) async fn drop_dependencies(
    tx: &mut Transaction,
    caller: &Caller,
    administrator: &AccountId,
    is_dropped: impl Fn(&SetId) -> bool,
) -> Result<()> {
    for stored in sets::active(tx, administrator).await? {
        let mut set = stored.set.clone();
        set.settings.depends_on.retain(|id| !is_dropped(id));
        sets::update(tx, &stored, &set, stamp(caller)).await?;
    }
    Ok(())
}
