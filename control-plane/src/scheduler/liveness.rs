//! Decides when a worker is lost.
//!
//! Each replica counts for itself how long it has seen a session's heartbeat count stand still.
//! It counts only while it can reach the database, so an outage expires nobody.

use std::collections::HashMap;
use std::time::Duration;

use crate::store::sessions::{Pulse, SessionId};

#[derive(Default)]
pub(super) struct Liveness {
    silences: HashMap<SessionId, (i64, Duration)>,
}

impl Liveness {
    /// Returns the sessions that have been silent for longer than their term, and by how much.
    pub fn observe(&mut self, pulses: Vec<Pulse>, elapsed: Duration) -> Vec<(SessionId, Duration)> {
        let before = std::mem::replace(&mut self.silences, HashMap::with_capacity(pulses.len()));
        let mut silent = Vec::new();
        for Pulse { session, heartbeats, term } in pulses {
            let silence = match before.get(&session) {
                Some((seen, silence)) if *seen == heartbeats => *silence + elapsed,
                _ => Duration::ZERO,
            };
            self.silences.insert(session, (heartbeats, silence));
            silent.extend(silence.checked_sub(term).map(|overdue| (session, overdue)));
        }
        silent
    }
}
