//! Reads what a request is resolved against, besides its set.

use std::sync::Arc;

use stackfleet_domain::access::Scope;
use stackfleet_domain::ids::{Revision, SetKey};
use stackfleet_domain::operation::Request;
use stackfleet_domain::organization::Organization;
use stackfleet_domain::set::{Circumstances, History, Peer, SetPatch};
use stackfleet_domain::targets::Population;

use crate::cache::Caches;
use crate::store::sets::{self, StoredSet};
use crate::store::{Result, Transaction};

/// How many recent revisions a rollback searches for the definition that it restores. An instance on an older revision
/// is deployed again.
const RECENT_REVISIONS: usize = 100;

/// Owns the data that [`Circumstances`] borrows.
pub(crate) struct LoadedCircumstances {
    pub organization: Option<Arc<Organization>>,
    pub population: Population,
    peers: Vec<Peer>,
    history: History,
}

impl LoadedCircumstances {
    /// Reads the organization, the set's size and its possible dependencies. `set` is `None` if it is not stored yet.
    pub async fn load(
        tx: &mut Transaction,
        caches: &Caches,
        scope: &Scope,
        set: Option<SetKey>,
        patch: Option<&SetPatch>,
    ) -> Result<Self> {
        let names_dependencies =
            patch.and_then(|patch| patch.depends_on.as_ref()).is_some_and(|names| !names.is_empty());
        let others = if names_dependencies { sets::active(tx, &scope.administrator).await? } else { Vec::new() };
        let peers = others.into_iter().map(|stored| stored.set).filter(|other| other.scope == *scope);
        Ok(Self {
            organization: caches.organization.get(tx).await?,
            population: sets::populations(tx, set).await?.into_values().next().unwrap_or_default(),
            history: History::new(),
            peers: peers
                .map(|other| Peer {
                    id: other.id(),
                    permission_model: other.settings.permission_model,
                    depends_on: other.settings.depends_on,
                })
                .collect(),
        })
    }

    pub async fn of_request(
        tx: &mut Transaction,
        caches: &Caches,
        stored: &StoredSet,
        request: &Request,
    ) -> Result<Self> {
        let mut loaded = Self::load(tx, caches, &stored.set.scope, Some(stored.key), request.patch()).await?;
        if let Some(wanted) = request.restores(stored.set.revision) {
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
        }
    }
}
