//! What never changes about a running operation, and so may be kept in memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use stackfleet_domain::{Definition, OperationId, OperationKey, Plan, Position, Revision, Selection, SetKey, StackSet};
use stackfleet_template::Template;

use super::inputs::Deploying;
use super::spans::Spans;
use crate::catalog::Catalog;
use crate::store::operations::{self, Started};
use crate::store::targets::{self, Chunk, Target};
use crate::store::{Result, Transaction, sets};

/// Another replica may have ended an operation, and would not tell this one.
const KEPT_UNUSED: Duration = Duration::from_secs(60);

pub(crate) struct Context {
    pub key: OperationKey,
    pub id: OperationId,
    pub set_key: SetKey,
    /// Only its identity and driver can be relied on. The rest is in the plan and the release.
    pub set: StackSet,
    pub plan: Plan,
    /// Of the plan's revision.
    pub release: Arc<Release>,
    pub requested_by: String,
    pub spans: Option<Spans>,
}

/// One revision of a set, ready to deploy.
pub(crate) struct Release {
    pub definition: Definition,
    pub template: Arc<Template>,
}

impl Release {
    pub async fn load(tx: &mut Transaction, catalog: &Catalog, set: SetKey, revision: Revision) -> Result<Arc<Self>> {
        Self::of(sets::definition(tx, set, revision).await?, tx, catalog).await
    }

    async fn of(definition: Definition, tx: &mut Transaction, catalog: &Catalog) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { template: catalog.get(tx, &definition.template).await?, definition }))
    }
}

impl Context {
    pub fn deploying(&self) -> Deploying<'_> {
        let Release { definition, template } = &*self.release;
        Deploying { scope: &self.set.scope, plan: &self.plan, definition, template }
    }

    async fn load(tx: &mut Transaction, catalog: &Catalog, key: OperationKey) -> Result<Self> {
        let Started { id, set: set_key, requested_by, traceparent, plan } = operations::started(tx, key).await?;
        let set = sets::get(tx, set_key).await?.set;
        let release = match plan.draft.as_ref().or((set.revision == plan.revision).then_some(&set.definition)) {
            Some(definition) => Release::of(definition.clone(), tx, catalog).await?,
            None => Release::load(tx, catalog, set_key, plan.revision).await?,
        };
        Ok(Self { key, id, set_key, set, plan, release, requested_by, spans: Spans::of(key, &traceparent) })
    }
}

pub(super) struct Contexts {
    pub catalog: Catalog,
    entries: HashMap<OperationKey, Entry>,
}

struct Entry {
    context: Arc<Context>,
    selection: Option<Arc<Selection>>,
    /// Of other revisions than the plan's.
    releases: HashMap<Revision, Arc<Release>>,
    /// The last one read of each region.
    chunks: Vec<Chunk>,
    unused_for: Duration,
}

impl Contexts {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, entries: HashMap::new() }
    }

    async fn entry(&mut self, tx: &mut Transaction, key: OperationKey) -> Result<&mut Entry> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        let entry = match self.entries.entry(key) {
            Occupied(entry) => entry.into_mut(),
            Vacant(place) => {
                // Boxed, or its large state would be copied for every task.
                let context =
                    Arc::new(Box::pin(Context::load(tx, &self.catalog, key)).await.map_err(|error| error.of(key))?);
                place.insert(Entry {
                    context,
                    selection: None,
                    releases: HashMap::new(),
                    chunks: Vec::new(),
                    unused_for: Duration::ZERO,
                })
            }
        };
        entry.unused_for = Duration::ZERO;
        Ok(entry)
    }

    pub async fn get(&mut self, tx: &mut Transaction, key: OperationKey) -> Result<Arc<Context>> {
        Ok(self.entry(tx, key).await?.context.clone())
    }

    pub async fn release(
        &mut self,
        tx: &mut Transaction,
        context: &Context,
        revision: Revision,
    ) -> Result<Arc<Release>> {
        if revision == context.plan.revision {
            return Ok(context.release.clone());
        }
        if let Some(release) = self.entry(tx, context.key).await?.releases.get(&revision) {
            return Ok(release.clone());
        }
        let release = Box::pin(Release::load(tx, &self.catalog, context.set_key, revision))
            .await
            .map_err(|error| error.of(context.key))?;
        self.entry(tx, context.key).await?.releases.insert(revision, release.clone());
        Ok(release)
    }

    pub async fn selection(&mut self, tx: &mut Transaction, key: OperationKey) -> Result<Arc<Selection>> {
        let entry = self.entry(tx, key).await?;
        Ok(match &entry.selection {
            Some(selection) => selection.clone(),
            None => entry
                .selection
                .insert(Arc::new(operations::selection(tx, key).await.map_err(|error| error.of(key))?))
                .clone(),
        })
    }

    pub async fn targets(
        &mut self,
        tx: &mut Transaction,
        key: OperationKey,
        mut positions: Range<Position>,
    ) -> Result<Vec<Target>> {
        let chunks = &mut self.entry(tx, key).await?.chunks;
        let mut found = Vec::with_capacity(positions.len());
        while !positions.is_empty() {
            let chunk = match chunks.iter().position(|chunk| (chunk.first..chunk.end()).contains(&positions.start)) {
                Some(index) => &chunks[index],
                None => {
                    let chunk = targets::containing(tx, key, positions.start).await.map_err(|error| error.of(key))?;
                    chunks.retain(|other| other.region != chunk.region);
                    chunks.push_mut(chunk)
                }
            };
            found.extend(chunk.targets_from(positions.start).take(positions.len()));
            positions.start = chunk.end();
        }
        Ok(found)
    }

    pub fn forget(&mut self, key: OperationKey) {
        self.entries.remove(&key);
    }

    pub fn age(&mut self, elapsed: Duration) {
        self.entries.retain(|_, entry| {
            entry.unused_for += elapsed;
            entry.unused_for < KEPT_UNUSED
        });
    }
}
