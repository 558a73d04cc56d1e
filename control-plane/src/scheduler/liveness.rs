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
    /// Returns the sessions that have been silent for too long.
    pub fn observe(&mut self, pulses: Vec<Pulse>, elapsed: Duration) -> Vec<SessionId> {
        let before = std::mem::take(&mut self.silences);
        let mut lost = Vec::new();
        for Pulse { session, heartbeats, allowed_silence } in pulses {
            let silence = match before.get(&session) {
                Some((seen, silence)) if *seen == heartbeats => *silence + elapsed,
                _ => Duration::ZERO,
            };
            self.silences.insert(session, (heartbeats, silence));
            lost.extend((silence >= allowed_silence).then_some(session));
        }
        lost
    }
}
