//! Requests about the definitions that a set has had.

use stackfleet_domain::ids::Revision;
use stackfleet_domain::plan::{Changes, Deployment};
use stackfleet_domain::refusal::Refusal;
use stackfleet_domain::values::Values;

use super::{Page, Service, SetRef};
use crate::error::Result;
use crate::lifecycle::LoadedRevision;
use crate::store::sets::{self, StoredRevision};
use crate::store::templates;

/// Two revisions of a set, compared. Each array holds the `from` side and then the `to` side.
pub(crate) struct Comparison {
    pub revisions: [Revision; 2],
    pub bodies: [String; 2],
    pub changes: Changes,
}

impl Service {
    /// Lists revisions, newest first, each with what differs from the one before it.
    pub async fn list_revisions(
        &self,
        set: &SetRef,
        before: Option<Revision>,
        size: usize,
    ) -> Result<Page<(StoredRevision, Vec<String>), Revision>> {
        let mut tx = self.store.read().await?;
        let key = set.get(&mut tx).await?.key;
        let found = sets::revisions(&mut tx, key, before, size + 1).await?;
        let differences: Vec<_> =
            found.windows(2).map(|pair| pair[0].definition.differences(&pair[1].definition)).collect();
        Ok(Page::of(found.into_iter().zip(differences.into_iter().chain([Vec::new()])).collect(), size, |(one, _)| {
            one.number
        }))
    }

    pub async fn compare_revisions(
        &self,
        set: &SetRef,
        from: Option<Revision>,
        to: Option<Revision>,
    ) -> Result<Comparison> {
        let mut tx = self.store.read().await?;
        let stored = set.get(&mut tx).await?;
        let (latest, to) = (stored.set.revision, to.unwrap_or(stored.set.revision));
        let revisions = [from.unwrap_or(Revision(to.0.saturating_sub(1))), to];
        if revisions.iter().any(|revision| !(1..=latest.0).contains(&revision.0)) {
            Err(Refusal::invalid("revision", format!("it takes two to compare, and the set has 1 to {}", latest.0)))?;
        }
        let (mut loaded, mut bodies) = (Vec::new(), <[String; 2]>::default());
        for (revision, body) in revisions.into_iter().zip(&mut bodies) {
            let one = loaded.push_mut(LoadedRevision::load(&mut tx, &self.caches, stored.key, revision).await?);
            *body = templates::body(&mut tx, &one.definition.template).await?.unwrap_or_default();
        }
        let values = &Values::default();
        let [before, after] = [&loaded[0], &loaded[1]].map(|one| Deployment {
            definition: &one.definition,
            template: &one.template,
            values,
        });
        Ok(Comparison { revisions, bodies, changes: Changes::between(before, after) })
    }
}
