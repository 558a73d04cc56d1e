//! Sets that must reach an account before another set does.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::stack_set::StackSet;
use crate::access::PermissionModel;
use crate::ids::SetId;
use crate::refusal::Refusal;

const MAX_DEPENDENCIES: usize = 50;

/// Another set of the same scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub id: SetId,
    pub permission_model: PermissionModel,
    pub depends_on: Vec<SetId>,
}

/// Finds the sets that `names` give by name, id or ARN. Refuses an unknown set, and a cycle.
pub(super) fn find_dependencies(
    names: &[String],
    own: &SetId,
    model: PermissionModel,
    peers: &[Peer],
) -> Result<Vec<SetId>, Refusal> {
    Refusal::limit(names.len(), MAX_DEPENDENCIES, "dependencies")?;
    let mut found = Vec::new();
    for name in names {
        let invalid = |problem| Refusal::invalid("depends_on", problem);
        let text = name.rsplit_once(":stackset/").map_or(name.as_str(), |(_, id)| id);
        let id = (peers.iter().filter(|peer| model.may_read(peer.permission_model)).map(|peer| &peer.id).chain([own]))
            .find(|id| id.name.as_str() == text || id.to_string() == text)
            .ok_or_else(|| invalid(format!("there is no stack set {name:?}")))?;
        if leads_to(id.uuid, own.uuid, peers) {
            return Err(invalid(format!("depending on {} would make a cycle", id.name)));
        }
        found.extend((!found.contains(id)).then(|| id.clone()));
    }
    Ok(found)
}

fn leads_to(start: Uuid, goal: Uuid, peers: &[Peer]) -> bool {
    let (mut open, mut seen) = (vec![start], std::collections::HashSet::new());
    while let Some(uuid) = open.pop() {
        if uuid == goal {
            return true;
        }
        let next = peers.iter().filter(|peer| peer.id.uuid == uuid).flat_map(|peer| &peer.depends_on);
        open.extend(next.map(|id| id.uuid).filter(|uuid| seen.insert(*uuid)));
    }
    false
}

/// Indexes into `sets`, each set after those that it depends on.
pub fn dependency_order(sets: &[&StackSet]) -> Vec<usize> {
    let index_of: BTreeMap<_, _> = sets.iter().enumerate().map(|(index, set)| (set.uuid, index)).collect();
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    let mut open: Vec<_> = (0..sets.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_ready)) = open.pop() {
        if is_ready {
            order.push(index);
        } else if seen.insert(index) {
            open.push((index, true));
            open.extend(
                sets[index].settings.depends_on.iter().filter_map(|id| Some((*index_of.get(&id.uuid)?, false))),
            );
        }
    }
    order
}
