//! Reads what a request is resolved against, besides its set.

use std::sync::Arc;

use stackfleet_domain::access::{Scope, Standing};
use stackfleet_domain::ids::{Revision, SetKey};
use stackfleet_domain::operation::Request;
use stackfleet_domain::organization::Organization;
use stackfleet_domain::set::{Circumstances, History, Peer, Releases, StackSet};
use stackfleet_domain::targets::Population;

use crate::cache::Caches;
use crate::store::sets::{self, StoredSet};
use crate::store::{Result, Transaction, releases};

/// How many recent revisions a rollback searches for the definition that it restores. An instance on an older revision
/// is deployed again.
const RECENT_REVISIONS: usize = 100;

/// Owns the data that [`Circumstances`] borrows.
pub(crate) struct LoadedCircumstances {
    pub caches: Caches,
    pub organization: Option<Arc<Organization>>,
    pub population: Population,
    peers: Vec<Peer>,
    history: History,
    releases: Releases,
}

impl LoadedCircumstances {
    /// Reads the organization and the set's size. `set` is `None` if it is not stored yet.
    pub async fn load(tx: &mut Transaction, caches: &Caches, set: Option<SetKey>) -> Result<Self> {
        Ok(Self {
            caches: caches.clone(),
            organization: caches.organization.get(tx).await?,
            population: sets::populations(tx, set).await?.into_values().next().unwrap_or_default(),
            peers: Vec::new(),
            history: History::new(),
            releases: Releases::NONE,
        })
    }

    /// Adds the sets of `scope` that `is_visible` lets the caller depend on.
    pub async fn load_peers(
        &mut self,
        tx: &mut Transaction,
        scope: &Scope,
        is_visible: impl Fn(&StackSet) -> bool,
    ) -> Result<()> {
        let all = sets::active(tx, &scope.administrator).await?.into_iter().map(|stored| stored.set);
        let peer = |other: StackSet| Peer {
            id: other.id(),
            permission_model: other.settings.permission_model,
            depends_on: other.settings.depends_on,
        };
        self.peers = all.filter(|other| other.scope == *scope && is_visible(other)).map(peer).collect();
        Ok(())
    }

    /// Reads all that `request` needs. `standing` is that of the caller, while the request is being submitted.
    pub async fn of_request(
        tx: &mut Transaction,
        caches: &Caches,
        stored: &StoredSet,
        request: &Request,
        standing: Option<&Standing>,
    ) -> Result<Self> {
        let mut loaded = Self::load(tx, caches, Some(stored.key)).await?;
        if request.needs_peers() {
            loaded
                .load_peers(tx, &stored.set.scope, |other| standing.is_none_or(|standing| standing.sees(other)))
                .await?;
        }
        if let Some(wanted) = request.release_query(&stored.set) {
            loaded.releases = releases::load(tx, stored.key, stored.set.revision, wanted).await?;
        }
        if let Some(wanted) = request.restores(&loaded.releases) {
            let recent = sets::revisions(tx, stored.key, None, RECENT_REVISIONS).await?;
            let named = sets::revisions(tx, stored.key, Some(Revision(wanted.0.saturating_add(1))), 1).await?;
            loaded.history = recent.into_iter().chain(named).map(|one| (one.number, one.definition)).collect();
        }
        Ok(loaded)
    }

    pub fn circumstances(&self) -> Circumstances<'_> {
        Circumstances {
            organization: self.organization.as_deref(),
            population: &self.population,
            peers: &self.peers,
            history: &self.history,
            releases: &self.releases,
            going_first: &[],
        }
    }
}
