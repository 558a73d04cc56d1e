//! What an operation deploys, with its template parsed.

use std::sync::Arc;

use stackfleet_domain::access::Scope;
use stackfleet_domain::ids::{Revision, SetKey};
use stackfleet_domain::operation::{Execution, Start};
use stackfleet_domain::set::Definition;
use stackfleet_template::Template;

use crate::cache::Caches;
use crate::store::{Result, Transaction, sets};

/// One revision of a set, ready to deploy.
pub(crate) struct LoadedRevision {
    pub definition: Definition,
    pub template: Arc<Template>,
}

impl LoadedRevision {
    pub async fn load(tx: &mut Transaction, caches: &Caches, set: SetKey, revision: Revision) -> Result<Arc<Self>> {
        Self::of(sets::definition(tx, set, revision).await?, tx, caches).await
    }

    pub async fn of(definition: Definition, tx: &mut Transaction, caches: &Caches) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { template: caches.templates.get(tx, &definition.template).await?, definition }))
    }
}

/// What an operation deploys.
#[derive(Clone, Copy)]
pub(crate) struct Deploying<'a> {
    pub scope: &'a Scope,
    pub execution: &'a Execution,
    pub definition: &'a Definition,
    pub template: &'a Template,
}

impl<'a> Deploying<'a> {
    pub fn of(Start { set, execution, .. }: &'a Start, template: &'a Template) -> Self {
        Self { scope: &set.scope, execution, definition: &set.definition, template }
    }
}
