//! A running operation's progress, and which of its targets may start next.
//!
//! Targets are numbered by [`Position`]: region after region, accounts in ascending order. A region
//! starts its targets in that order, so a few counters describe a rollout of any size.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, Region, Time};
use crate::operation::OperationStatus;
use crate::outcome::{ResultStatus, Verdict};
use crate::preferences::{Limits, Preferences};
use crate::refusal::Refusal;

pub type Position = u32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    preferences: Preferences,
    lanes: Vec<Lane>,
    /// Present while the targets are still being listed. Nothing starts before they all are.
    listing: Option<Listing>,
    halt: Option<Halt>,
    /// Of those that succeeded, in a check for drift.
    drifted: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Listing {
    lane: usize,
    after: Option<AccountId>,
}

/// One region of a rollout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    pub region: Region,
    first: Position,
    total: u32,
    started: u32,
    succeeded: u32,
    failed: u32,
    skipped: u32,
    /// Unstarted targets whose instances have been marked as cancelled.
    marked: u32,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
}

/// Why a rollout starts nothing more. The first cause stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Stopped,
    ToleranceExceeded {
        region: Region,
        tolerance: u32,
    },
    /// The request was sound when it was queued, but no longer when its turn came.
    Refused(String),
}

/// What a rollout needs in order to move on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    ListTargets,
    FreeSlots,
    Outcomes,
    MarkCancelled,
    End,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub total: u32,
    pub pending: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub skipped: u32,
}

impl Lane {
    fn new(region: Region) -> Self {
        Self {
            region,
            first: 0,
            total: 0,
            started: 0,
            succeeded: 0,
            failed: 0,
            skipped: 0,
            marked: 0,
            started_at: None,
            ended_at: None,
        }
    }

    fn finished(&self) -> u32 {
        self.succeeded + self.failed + self.skipped
    }

    /// A task whose worker vanished still counts: its stack may still be changing.
    fn in_flight(&self) -> u32 {
        self.started - self.finished()
    }

    pub fn positions(&self) -> Range<Position> {
        self.first..self.first + self.total
    }

    pub fn unstarted(&self) -> Range<Position> {
        self.first + self.started..self.first + self.total
    }
}

impl Rollout {
    pub fn new(preferences: Preferences, regions: &[Region]) -> Self {
        let lanes: Vec<_> = preferences.order(regions).into_iter().map(Lane::new).collect();
        let listing = (!lanes.is_empty()).then_some(Listing { lane: 0, after: None });
        Self { preferences, lanes, listing, halt: None, drifted: 0 }
    }

    pub fn need(&self) -> Need {
        if self.listing.is_some() {
            Need::ListTargets
        } else if self.halt.is_some() && self.lanes.iter().any(|lane| lane.started + lane.marked < lane.total) {
            Need::MarkCancelled
        } else if self.room() > 0 {
            Need::FreeSlots
        } else if self.in_flight() > 0 {
            Need::Outcomes
        } else {
            Need::End
        }
    }

    /// The region whose targets are being listed, and the last account that was looked at.
    pub fn listing(&self) -> Option<(&Region, Option<&AccountId>)> {
        self.listing.as_ref().map(|listing| (&self.lanes[listing.lane].region, listing.after.as_ref()))
    }

    /// Adds `count` targets to the region being listed, and returns the first one's position.
    /// With no `resume_after`, that region is complete.
    pub fn add_targets(&mut self, count: u32, resume_after: Option<AccountId>) -> Position {
        let position = self.total();
        let Some(Listing { lane, .. }) = self.listing.take() else { return position };
        self.lanes[lane].total += count;
        if resume_after.is_some() {
            self.listing = Some(Listing { lane, after: resume_after });
        } else if let Some(next) = self.lanes.get_mut(lane + 1) {
            next.first = position + count;
            self.listing = Some(Listing { lane: lane + 1, after: None });
        } else {
            self.lanes.retain(|lane| lane.total > 0);
        }
        position
    }

    /// How many targets may start now.
    pub fn room(&self) -> u32 {
        self.rooms().sum()
    }

    fn rooms(&self) -> impl Iterator<Item = u32> {
        let mut is_open = self.listing.is_none() && self.halt.is_none();
        self.lanes.iter().map(move |lane| {
            let window = if is_open { self.limits(lane).window(lane.failed) } else { 0 };
            is_open &= self.preferences.is_parallel() || lane.finished() == lane.total;
            window.saturating_sub(lane.in_flight()).min(lane.total - lane.started)
        })
    }

    /// Starts up to `most` targets. Scarce slots go to the regions that have started fewest.
    pub fn start(&mut self, most: u32) -> Vec<Range<Position>> {
        let rooms: Vec<u32> = self.rooms().collect();
        let mut taken = vec![0; rooms.len()];
        for _ in 0..most {
            let open = (0..rooms.len()).filter(|&lane| taken[lane] < rooms[lane]);
            let Some(lane) = open.min_by_key(|&lane| self.lanes[lane].started + taken[lane]) else { break };
            taken[lane] += 1;
        }
        let lanes = self.lanes.iter_mut().zip(taken).filter(|(_, count)| *count > 0);
        lanes
            .map(|(lane, count)| {
                let next = lane.unstarted().start;
                lane.started += count;
                next..next + count
            })
            .collect()
    }

    /// Counts how a started target ended, once. Returns its place, from 1, in the order of endings.
    pub fn record(&mut self, position: Position, verdict: &Verdict) -> u32 {
        if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.positions().contains(&position)) {
            match verdict {
                Verdict::Succeeded | Verdict::Drifted | Verdict::Needless => lane.succeeded += 1,
                Verdict::Skipped => lane.skipped += 1,
                Verdict::Failed(_) => lane.failed += 1,
            }
            let tolerance = self.preferences.limits(lane.total).tolerance;
            if lane.failed > tolerance {
                self.halt.get_or_insert_with(|| Halt::ToleranceExceeded { region: lane.region.clone(), tolerance });
            }
        }
        self.drifted += u32::from(*verdict == Verdict::Drifted);
        self.finished()
    }

    /// The one way in which time enters a rollout.
    pub fn note_time(&mut self, now: Time) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.started > 0) {
            lane.started_at.get_or_insert(now);
            if lane.in_flight() == 0 && (lane.started == lane.total || self.halt.is_some()) {
                lane.ended_at.get_or_insert(now);
            }
        }
    }

    pub fn halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
    }

    /// Gives up on an operation whose targets turn out not to suit its request. None has started,
    /// and no instance has been changed, so there is nothing to cancel.
    pub fn refuse(&mut self, refusal: &Refusal) {
        self.listing = None;
        self.lanes.clear();
        self.halt(Halt::Refused(refusal.to_string()));
    }

    /// The next targets, at most `most`, whose instances are to be marked as cancelled.
    pub fn mark_cancelled(&mut self, most: u32) -> Range<Position> {
        let is_halted = self.halt.is_some();
        let Some(lane) = self.lanes.iter_mut().find(|lane| is_halted && lane.started + lane.marked < lane.total) else {
            return 0..0;
        };
        let next = lane.unstarted().start + lane.marked;
        let count = most.min(lane.unstarted().end - next);
        lane.marked += count;
        next..next + count
    }

    /// The status that the operation ends with, once [`Need::End`] is reached, and the reason.
    pub fn ending(&self) -> (OperationStatus, String) {
        match &self.halt {
            None => (OperationStatus::Succeeded, String::new()),
            Some(Halt::Stopped) => (OperationStatus::Stopped, "stopped on request".to_owned()),
            Some(Halt::ToleranceExceeded { region, tolerance }) => {
                (OperationStatus::Failed, format!("the failure tolerance of {tolerance} was exceeded in {region}"))
            }
            Some(Halt::Refused(reason)) => (OperationStatus::Failed, reason.clone()),
        }
    }

    /// How a target stands that has no outcome, and why.
    pub fn status_without_outcome(&self, position: Position) -> (ResultStatus, &'static str) {
        if self.lanes.iter().any(|lane| (lane.first..lane.first + lane.started).contains(&position)) {
            return (ResultStatus::Running, "");
        }
        match &self.halt {
            None => (ResultStatus::Pending, ""),
            Some(Halt::Stopped) => (ResultStatus::Cancelled, "Cancelled since the operation was stopped"),
            // Word for word as AWS has it, because people search their logs for it.
            Some(Halt::ToleranceExceeded { .. }) => {
                (ResultStatus::Cancelled, "Cancelled since failure tolerance has exceeded")
            }
            Some(Halt::Refused(_)) => (ResultStatus::Cancelled, "Cancelled since the operation could not start"),
        }
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    pub fn lane_of(&self, position: Position) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.positions().contains(&position))
    }

    pub fn total(&self) -> u32 {
        self.lanes.iter().map(|lane| lane.total).sum()
    }

    pub fn limits(&self, lane: &Lane) -> Limits {
        self.preferences.limits(lane.total)
    }

    pub fn in_flight(&self) -> u32 {
        self.lanes.iter().map(Lane::in_flight).sum()
    }

    pub fn finished(&self) -> u32 {
        self.lanes.iter().map(Lane::finished).sum()
    }

    pub(crate) fn drifted(&self) -> u32 {
        self.drifted
    }

    /// Sums some of [`Rollout::lanes`].
    pub fn counts<'a>(&self, lanes: impl IntoIterator<Item = &'a Lane>) -> Counts {
        let mut counts = Counts::default();
        for lane in lanes {
            counts.total += lane.total;
            counts.running += lane.in_flight();
            counts.succeeded += lane.succeeded;
            counts.failed += lane.failed;
            counts.skipped += lane.skipped;
            *(if self.halt.is_some() { &mut counts.cancelled } else { &mut counts.pending }) +=
                lane.total - lane.started;
        }
        counts
    }
}
