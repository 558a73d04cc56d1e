//! The workers whose streams end at this replica, and their free slots.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use stackfleet_domain::Driver;

use crate::store::leases::LeaseId;
use crate::store::sessions::{Profile, SessionId};

#[derive(Default)]
pub(super) struct Fleet {
    pub workers: BTreeMap<SessionId, Worker>,
    /// Counts the slots handed out, so that idle workers take turns.
    turns: u64,
}

pub(super) struct Worker {
    pub profile: Profile,
    pub held: HashSet<LeaseId>,
    pub is_draining: bool,
    last_turn: u64,
}

impl Worker {
    pub fn new(profile: Profile, held: HashSet<LeaseId>, is_draining: bool) -> Self {
        Self { profile, held, is_draining, last_turn: 0 }
    }

    fn free_slots(&self) -> usize {
        if self.is_draining { 0 } else { self.profile.slots.saturating_sub(self.held.len()) }
    }
}

/// Hands out up to `left` of a fleet's free slots, within one step.
pub(super) struct Slots<'a> {
    fleet: &'a mut Fleet,
    /// By load, and then by how long ago each was last chosen.
    open: BTreeSet<(usize, u64, SessionId)>,
    pub left: usize,
}

impl Fleet {
    pub fn slots(&mut self, most: usize) -> Slots<'_> {
        let open = self.workers.iter().filter(|(_, worker)| worker.free_slots() > 0);
        let left = open.clone().map(|(_, worker)| worker.free_slots()).sum::<usize>().min(most);
        let open = open.map(|(session, worker)| (worker.held.len(), worker.last_turn, *session)).collect();
        Slots { fleet: self, open, left }
    }
}

impl Slots<'_> {
    /// Those for which there is a slot.
    pub fn drivers(&self) -> Vec<Driver> {
        let all = self.open.iter().flat_map(|(_, _, session)| self.fleet.workers[session].profile.drivers.keys());
        all.copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn take(&mut self, driver: Driver) -> Option<SessionId> {
        let Fleet { workers, turns } = &mut *self.fleet;
        let mut serving =
            self.open.iter().filter(|(_, _, session)| workers[session].profile.drivers.contains_key(&driver));
        let chosen @ (load, _, session) = *serving.next().filter(|_| self.left > 0)?;
        let worker = workers.get_mut(&session)?;
        self.left -= 1;
        *turns += 1;
        worker.last_turn = *turns;
        self.open.remove(&chosen);
        if load + 1 < worker.profile.slots {
            self.open.insert((load + 1, *turns, session));
        }
        Some(session)
    }
}
