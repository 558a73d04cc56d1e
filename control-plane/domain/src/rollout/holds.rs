//! What holds a rollout back besides its window: a pause, a bake or an approval.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::progress::{Counts, Lane, Position, Rollout};
use crate::ids::{Time, WaveName};
use crate::set::{Preferences, Wave};

/// One wave of a rollout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub name: Option<WaveName>,
    pub(super) preferences: Preferences,
    /// How long to wait after the wave. It is set to zero once that time has passed.
    bake: Duration,
    pub bake_ends_at: Option<Time>,
    pub awaits_approval: bool,
    /// Who approved the wave, and when.
    pub approval: Option<(String, Time)>,
}

/// Why a rollout starts nothing for now.
#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "it is paused")]
    Pause,
    #[strum(to_string = "the wave {0} is baking")]
    Bake(WaveName),
    #[strum(to_string = "the wave {0} needs approval")]
    Approval(WaveName),
}

impl Stage {
    pub(super) fn new(wave: Option<&Wave>, base: &Preferences) -> Self {
        Self {
            name: wave.map(|wave| wave.name.clone()),
            preferences: wave.map_or_else(|| base.clone(), |wave| wave.preferences.or(base)),
            bake: wave.map_or(Duration::ZERO, |wave| wave.bake),
            bake_ends_at: None,
            awaits_approval: wave.is_some_and(|wave| wave.needs_approval),
            approval: None,
        }
    }
}

impl Rollout {
    /// The index of the first wave that has unfinished targets.
    pub(super) fn current_stage(&self) -> Option<usize> {
        self.lanes.iter().find(|lane| lane.finished() < lane.total).map(|lane| lane.stage)
    }

    pub(super) fn lanes_of(&self, stage: usize) -> impl Iterator<Item = &Lane> + Clone {
        self.lanes.iter().filter(move |lane| lane.stage == stage)
    }

    /// What holds the rollout back now, if anything. A wave with no targets does not bake, but its approval is still
    /// needed, since that guards all that follows.
    pub fn hold(&self) -> Option<Hold> {
        let current = self.current_stage().filter(|_| self.halt.is_none() && self.listing.is_none())?;
        if self.is_paused {
            return Some(Hold::Pause);
        }
        self.hold_before(current)
    }

    pub(super) fn hold_before(&self, current: usize) -> Option<Hold> {
        let is_baking = |index: &usize| !self.stages[*index].bake.is_zero() && self.lanes_of(*index).next().is_some();
        let baking = (0..current).find(is_baking).and_then(|index| self.stages[index].name.clone()).map(Hold::Bake);
        baking.or_else(|| {
            self.stages[..=current].iter().find(|stage| stage.awaits_approval)?.name.clone().map(Hold::Approval)
        })
    }

    /// Starts the bake of each finished wave, and ends the bakes whose time has passed.
    pub(super) fn bake(&mut self, now: Time) {
        for index in 0..self.current_stage().unwrap_or(0) {
            let has_targets = self.lanes_of(index).next().is_some();
            let stage = &mut self.stages[index];
            if has_targets && !stage.bake.is_zero() && *stage.bake_ends_at.get_or_insert(now.plus(stage.bake)) <= now {
                stage.bake = Duration::ZERO;
            }
        }
    }

    /// When the running bake ends, and so when [`Rollout::note_time`] must next be called.
    pub fn alarm(&self) -> Option<Time> {
        self.stages.iter().filter(|stage| !stage.bake.is_zero()).find_map(|stage| stage.bake_ends_at)
    }

    pub fn wave_of(&self, lane: &Lane) -> Option<&WaveName> {
        self.stages[lane.stage].name.as_ref()
    }

    /// The target's wave, if that wave has not begun and the rollout has not halted.
    pub fn wave_ahead(&self, position: Position) -> Option<&WaveName> {
        let (lane, current) = (self.lane_of(position)?, self.current_stage().filter(|_| self.halt.is_none())?);
        self.wave_of(lane)
            .filter(|_| lane.stage > current || lane.stage == current && self.hold_before(current).is_some())
    }

    pub fn waves(&self) -> impl Iterator<Item = (&Stage, Counts)> {
        let named = self.stages.iter().enumerate().filter(|(_, stage)| stage.name.is_some());
        named.map(|(index, stage)| (stage, self.counts(self.lanes_of(index))))
    }
}
