//! Requests about stack sets that start no operation.

use stackfleet_domain::{
    Digest, Driver, Refusal, RequestToken, Scope, SetKey, SetName, SetPatch, SetStatus, StackSet, ValueSource,
    effective_values,
};
use uuid::Uuid;

use super::{Page, Parameters, Service, SetRef};
use crate::catalog::Upload;
use crate::clock;
use crate::error::Result;
use crate::store::sets::{self, Population, StoredSet};
use crate::store::{Transaction, operations, templates};

pub(crate) struct NewSet {
    pub scope: Scope,
    pub name: SetName,
    pub driver: Option<Driver>,
    pub patch: SetPatch,
    pub upload: Upload,
    pub token: Option<RequestToken>,
}

pub(crate) struct SetView {
    pub stored: StoredSet,
    pub population: Population,
    /// Empty in lists.
    pub parameters: Parameters,
}

impl Service {
    pub async fn create_set(&self, new: NewSet) -> Result<SetView> {
        let NewSet { scope, name, driver, patch, upload, token } = new;
        let set = StackSet::new(
            scope,
            name,
            Uuid::new_v4(),
            driver.unwrap_or(self.default_driver),
            &patch,
            &upload.template,
        )?;
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let stored = match sets::find(&mut tx, &set.scope, &set.name, None).await? {
                None => {
                    upload.store(&mut tx).await?;
                    sets::insert(&mut tx, set, token, clock::now()).await?
                }
                Some(stored) if token.is_none() || stored.request_token != token => Err(Refusal::NameTaken(set.name))?,
                Some(stored) if stored.set.is_like(&set) => stored,
                Some(_) => Err(Refusal::CreatedButModified(set.name))?,
            };
            let view = service.view_set(&mut tx, stored).await?;
            tx.commit().await?;
            Ok(view)
        })
        .await
    }

    /// Also returns the template's text.
    pub async fn describe_set(&self, set: &SetRef) -> Result<(SetView, String)> {
        let mut tx = self.store.read().await?;
        let stored = set.get(&mut tx).await?;
        let body = templates::body(&mut tx, &stored.set.definition.template).await?.unwrap_or_default();
        Ok((self.view_set(&mut tx, stored).await?, body))
    }

    pub async fn list_sets(
        &self,
        scope: &Scope,
        status: Option<SetStatus>,
        after: Option<SetKey>,
        size: usize,
    ) -> Result<Page<SetView, SetKey>> {
        let mut tx = self.store.read().await?;
        let found = sets::page(&mut tx, scope, status, after, size + 1).await?;
        let mut populations =
            sets::populations(&mut tx, found.iter().map(|stored| stored.key).collect::<Vec<_>>()).await?;
        let view = |stored: StoredSet| SetView {
            population: populations.remove(&stored.key).unwrap_or_default(),
            parameters: Vec::new(),
            stored,
        };
        Ok(Page::of(found.into_iter().map(view).collect(), size, |view| view.stored.key))
    }

    /// Returns whether there was such a set.
    pub async fn delete_set(&self, set: SetRef) -> Result<bool> {
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let Some(stored) = set.find_active(&mut tx).await? else { return Ok(false) };
            if let Some((_, id)) = operations::last_unfinished(&mut tx, stored.key, None).await? {
                Err(Refusal::Busy(id))?;
            }
            let instances = instance_count(&sets::population(&mut tx, stored.key).await?);
            if instances > 0 {
                Err(Refusal::SetNotEmpty { instances })?;
            }
            sets::mark_deleted(&mut tx, stored.key, clock::now()).await?;
            tx.commit().await?;
            Ok(true)
        })
        .await
    }

    pub async fn template_body(&self, digest: &Digest) -> Result<Option<String>> {
        Ok(templates::body(&mut self.store.read().await?, digest).await?)
    }

    async fn view_set(&self, tx: &mut Transaction, stored: StoredSet) -> Result<SetView> {
        let definition = &stored.set.definition;
        let template = self.catalog.get(tx, &definition.template).await?;
        let parameters = effective_values(&template, &[(ValueSource::Set, &definition.values)]);
        Ok(SetView { population: sets::population(tx, stored.key).await?, parameters, stored })
    }
}

pub(super) fn instance_count(population: &Population) -> u64 {
    population.values().copied().map(u64::from).sum()
}
