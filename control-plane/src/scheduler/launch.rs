//! Starts operations: at once if nothing is in their way, or when their turn comes.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackfleet_domain::{
    AccountId, Action, CallAs, Caller, Change, Circumstances, History, Lane, OperationId, OperationKey,
    OperationStatus, Organization, Peer, Population, Refusal, Region, Request, ResultStatus, Revision, Rollout, Scope,
    SetKey, SetPatch, StackSet, Start, Time, resolve,
};

use stackfleet_template::Template;

use super::inputs::Deploying;
use super::{listing, queueing};
use crate::catalog::Catalog;
use crate::error::Error;
use crate::store::operations::{self, End, NewOperation, Operation};
use crate::store::rollouts::{self, Running};
use crate::store::sets::{self, StoredSet};
use crate::store::{Result, Stamp, Transaction, credentials, organization, queue, results, targets};

/// A rollback looks among so many for those that are like its own. An instance on an older one is deployed again.
const RECENT_REVISIONS: usize = 100;

/// What [`Circumstances`] borrows.
pub(crate) struct Surroundings {
    pub organization: Option<Arc<Organization>>,
    pub population: Population,
    peers: Vec<Peer>,
    history: History,
}

impl Surroundings {
    /// `set` is absent for one that is not stored yet.
    pub async fn load(
        tx: &mut Transaction,
        catalog: &Catalog,
        scope: &Scope,
        set: Option<SetKey>,
        patch: Option<&SetPatch>,
    ) -> Result<Self> {
        let names_dependencies =
            patch.and_then(|patch| patch.depends_on.as_ref()).is_some_and(|names| !names.is_empty());
        let others = if names_dependencies { sets::active(tx, &scope.administrator).await? } else { Vec::new() };
        let peers = others.into_iter().map(|stored| stored.set).filter(|other| other.scope == *scope);
        Ok(Self {
            organization: catalog.organization(tx).await?,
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
        catalog: &Catalog,
        stored: &StoredSet,
        request: &Request,
    ) -> Result<Self> {
        let mut surroundings = Self::load(tx, catalog, &stored.set.scope, Some(stored.key), request.patch()).await?;
        if let Some(wanted) = request.restores(stored.set.revision) {
            let recent = sets::revisions(tx, stored.key, None, RECENT_REVISIONS).await?;
            let named = sets::revisions(tx, stored.key, Some(Revision(wanted.0.saturating_add(1))), 1).await?;
            surroundings.history = recent.into_iter().chain(named).map(|one| (one.number, one.definition)).collect();
        }
        Ok(surroundings)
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

/// Stores the set as `start` has it, and lists the first targets.
pub(crate) async fn start(
    tx: &mut Transaction,
    key: OperationKey,
    (stored, population): (&StoredSet, &Population),
    (start, template): (&Start, &Template),
    stamp: Stamp<'_>,
) -> Result<()> {
    let now = stamp.at;
    if start.plan.action != Action::Preview {
        sets::update(tx, stored, &start.set, stamp).await?;
    }
    operations::mark_running(tx, key, start, now).await?;
    let mut rollout = start.rollout(population);
    listing::advance(
        tx,
        (key, stored.key, &start.set),
        (&start.selection, Deploying::of(start, template)),
        &mut rollout,
    )
    .await?;
    let driver = start.plan.needs_workers().then_some(start.set.driver);
    rollouts::insert(tx, stored.key, &Running { key, driver, served_at: now, leases_issued: 0, rollout }).await
}

/// Queues a request of the control plane's own. The scheduler finds out what it must wait for.
pub(crate) async fn queue_own(
    tx: &mut Transaction,
    stored: &StoredSet,
    (request, traceparent): (&Request, &str),
    stamp: Stamp<'_>,
) -> Result<OperationId> {
    let id = &OperationId::generated(uuid::Uuid::new_v4());
    let (action, footprint) = (request.action(false), &request.footprint(&stored.set, None));
    let new =
        NewOperation { set: stored.key, id, action, request, expected: None, traceparent, footprint, blocker: None };
    operations::insert(tx, new, stamp).await.map(|_| id.clone())
}

/// Starts a queued operation, fails it, or notes what it has to wait for. Returns whether it ended.
pub(super) async fn reconsider(tx: &mut Transaction, catalog: &Catalog, key: OperationKey, now: Time) -> Result<bool> {
    match try_start(tx, catalog, key, now).await {
        Ok(()) => Ok(false),
        Err(Error::Store(error)) => Err(error),
        Err(refusal) => {
            let end = End { key, status: OperationStatus::Failed, reason: refusal.to_string(), rollout: None };
            operations::end(tx, &[end], now).await.map(|()| true)
        }
    }
}

async fn try_start(tx: &mut Transaction, catalog: &Catalog, key: OperationKey, now: Time) -> crate::error::Result<()> {
    let operation = operations::get(tx, key).await?;
    let (stored, request) = (sets::get(tx, operation.set).await?, operations::request(tx, key).await?);
    let surroundings = Surroundings::of_request(tx, catalog, &stored, &request).await?;
    let footprint = request.footprint(&stored.set, surroundings.organization.as_deref());
    let blocker = queueing::blocker(tx, &stored, key, &footprint).await?;
    queue::place(tx, key, &footprint, blocker).await?;
    if blocker.is_some() {
        return Ok(());
    }

    if let Change::Prune { after: Some(after), .. } = request.change {
        let Operation { id, status, .. } = operations::get(tx, after).await?;
        if status != OperationStatus::Succeeded {
            Err(Refusal::invalid("prune", format!("nothing was deleted, because operation {id} ended as {status}")))?;
        }
    }
    let template = catalog.get(tx, request.template(&stored.set, &surroundings.circumstances())).await?;
    let mut resolved = resolve(&request, operation.action, &stored.set, &template, &surroundings.circumstances())?;
    check_role(tx, &operation, &resolved.set).await?;
    for prerequisite in request.change.movement().into_iter().flat_map(|movement| &movement.after) {
        let prerequisite = operations::get(tx, *prerequisite).await?;
        let name = sets::get(tx, prerequisite.set).await?.set.name;
        resolved
            .plan
            .held_back
            .extend(unsuccessful_accounts(tx, &prerequisite).await?.into_iter().map(|account| (account, name.clone())));
    }
    let stamp = Stamp { by: &operation.requested_by, at: now };
    Ok(start(tx, key, (&stored, &surroundings.population), (&resolved, &template), stamp).await?)
}

/// The role that was checked at submission may not be the one that the set has now, nor still be granted.
async fn check_role(tx: &mut Transaction, operation: &Operation, set: &StackSet) -> crate::error::Result<()> {
    if operation.is_automatic || set.settings.administration_role.is_none() {
        return Ok(());
    }
    // The server's own principals are not stored, and may use any role.
    let Some(credential) = credentials::by_name(tx, &operation.requested_by).await? else { return Ok(()) };
    let (principal, home_region) = (credential.principal.into(), set.scope.home_region.clone());
    let caller = Caller { principal, account: None, call_as: CallAs::Itself, home_region };
    Ok(organization::access(tx).await?.check_role(&caller, set, &credentials::grants(tx).await?)?)
}

/// The accounts in which an automatic operation failed, or that it never got to.
async fn unsuccessful_accounts(tx: &mut Transaction, operation: &Operation) -> Result<Vec<AccountId>> {
    if operation.rollout.is_some() {
        return Ok(unsuccessful(tx, operation).await?.into_values().flatten().collect());
    }
    let request = operations::request(tx, operation.key).await?;
    Ok(request.change.movement().into_iter().flat_map(|movement| movement.accounts()).collect())
}

/// The targets that failed or were cancelled, in an operation that has ended.
pub(crate) async fn unsuccessful(
    tx: &mut Transaction,
    operation: &Operation,
) -> Result<BTreeMap<Region, Vec<AccountId>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for result in results::with_status(tx, operation.key, ResultStatus::Failed, 0, usize::MAX).await? {
        found.entry(result.region).or_default().push(result.account);
    }
    for mut positions in operation.rollout.iter().flat_map(Rollout::lanes).map(Lane::unstarted).collect::<Vec<_>>() {
        while !positions.is_empty() {
            let chunk = targets::containing(tx, operation.key, positions.start).await?;
            found
                .entry(chunk.region.clone())
                .or_default()
                .extend(chunk.targets_from(positions.start).map(|target| target.account));
            positions.start = chunk.end();
        }
    }
    Ok(found)
}
