//! What a change to a set is checked against, besides the set itself.

use std::collections::BTreeMap;

use super::definition::Definition;
use super::dependencies::Peer;
use super::releases::Releases;
use crate::ids::{Revision, SetName};
use crate::organization::Organization;
use crate::refusal::Refusal;
use crate::targets::Population;

/// Definitions by their revision.
pub type History = BTreeMap<Revision, Definition>;

/// The facts that a request is checked against, besides its set.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances<'a> {
    pub organization: Option<&'a Organization>,
    pub population: &'a Population,
    /// The other sets of the scope. They are needed only if the request names dependencies.
    pub peers: &'a [Peer],
    /// The set's earlier definitions. They are needed only for a rollback.
    pub history: &'a History,
    /// The set's newest releases, as far back as [`ReleaseQuery`] says that the request needs them.
    pub releases: &'a Releases,
    /// Sets that the same run changes before this one. They need not exist yet.
    pub going_first: &'a [SetName],
}

impl<'a> Circumstances<'a> {
    /// No organization, no instances and no other sets.
    pub const NONE: Circumstances<'static> = Circumstances {
        organization: None,
        population: &Population::new(),
        peers: &[],
        history: &History::new(),
        releases: &Releases::NONE,
        going_first: &[],
    };

    /// The organization, which a service-managed set needs. Refuses if there is none, or if trusted access is off.
    pub(crate) fn trusted(&self) -> Result<&'a Organization, Refusal> {
        Some(self.organization.ok_or(Refusal::NoOrganization)?)
            .filter(|known| known.access.is_trusted)
            .ok_or(Refusal::NoTrustedAccess)
    }
}
