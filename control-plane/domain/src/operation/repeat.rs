//! Requests that arrive twice. An operation id, or a set's request token, makes the second one harmless.

use super::request::{Change, Request};
use crate::ids::{OperationId, RequestToken};
use crate::refusal::Refusal;
use crate::set::StackSet;

impl Request {
    /// Refuses this request unless it repeats `first`, which made the operation `found`.
    /// `given` is the id that came with this request. `found` is that id, or the id of its prune.
    pub fn check_repeats(&self, given: &OperationId, first: &Self, found: &OperationId) -> Result<(), Refusal> {
        let is_its_prune = match (&first.change, &self.change) {
            (Change::Prune { rules: pruned, .. }, Change::Apply { rules, .. }) => pruned == rules && found != given,
            _ => false,
        };
        if first == self || is_its_prune { Ok(()) } else { Err(Refusal::OperationIdTaken(found.clone())) }
    }
}

/// A set, with the token of the request that creates it.
pub struct Creation<'a> {
    pub set: &'a StackSet,
    pub token: Option<&'a RequestToken>,
}

impl Creation<'_> {
    /// Refuses to create a set whose name is taken, unless this repeats the `first` creation.
    pub fn check_repeats(&self, first: &Self) -> Result<(), Refusal> {
        if self.token.is_none() || self.token != first.token {
            return Err(Refusal::NameTaken(self.set.name.clone()));
        }
        // A set that is made from a stack changes by itself, once that stack has been read.
        let is_same = self.set.definition.is_awaited() || first.set.is_like(self.set);
        if is_same { Ok(()) } else { Err(Refusal::CreatedButModified(self.set.name.clone())) }
    }
}
