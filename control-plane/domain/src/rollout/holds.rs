//! What holds a rollout back besides its window. Each reason is a [`Hold`], and a rollout may have several at once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::progress::{Counts, Halt, Lane, Position, Rollout};
use crate::ids::{Time, WaveName};
use crate::set::{Preferences, Safeguard, Wave};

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
    /// An automatic operation would pass the set's `protect`, for this reason.
    #[strum(to_string = "it needs approval, because {0}")]
    Confirmation(String),
    /// Operations that went ahead while it was held have yet to end.
    #[strum(to_string = "an operation that went ahead of it has not ended")]
    Overtaken,
}

/// An approval that the whole operation needs before it starts anything.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Confirmation {
    reason: String,
    pub approved_by: Option<String>,
}

impl Hold {
    pub fn wave(&self) -> Option<&WaveName> {
        if let Self::Bake(wave) | Self::Approval(wave) = self { Some(wave) } else { None }
    }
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
        self.lanes.iter().filter(|lane| lane.finished() < lane.total).map(|lane| lane.stage).min()
    }

    pub(super) fn lanes_of(&self, stage: usize) -> impl Iterator<Item = &Lane> + Clone {
        self.lanes.iter().filter(move |lane| lane.stage == stage)
    }

    /// All that holds the rollout now. It starts nothing until each is lifted.
    pub fn holds(&self) -> impl Iterator<Item = Hold> + use<> {
        let current = self.current_stage().filter(|_| self.halt.is_none() && self.listing.is_none());
        let unconfirmed = self.confirmation.as_ref().filter(|one| one.approved_by.is_none());
        let own = current.map(|current| {
            [
                self.is_paused.then_some(Hold::Pause),
                unconfirmed.map(|one| Hold::Confirmation(one.reason.clone())),
                self.hold_before(current),
            ]
        });
        own.into_iter().flatten().flatten().chain((!self.overtakers.is_empty()).then_some(Hold::Overtaken))
    }

    /// The first of its [`Rollout::holds`].
    pub fn hold(&self) -> Option<Hold> {
        self.holds().next()
    }

    /// Deals with an operation that would pass its `safeguard`, for the reason `objection`. One that someone requested
    /// fails before it starts anything, and an automatic one waits for approval.
    pub fn object(&mut self, safeguard: &Safeguard, objection: String) {
        if safeguard.asks_for_approval {
            self.confirmation.get_or_insert(Confirmation { reason: objection, approved_by: None });
        } else {
            self.halt(Halt::Refused(objection));
        }
    }

    /// Whether someone has approved that the operation passes its safeguard.
    pub fn is_confirmed(&self) -> bool {
        self.confirmation.as_ref().is_some_and(|one| one.approved_by.is_some())
    }

    /// How many waves have been opened, from the first on.
    pub fn opened_waves(&self) -> usize {
        let unapproved = self.stages.iter().position(|stage| stage.awaits_approval).unwrap_or(self.stages.len());
        let Some(current) = self.current_stage() else { return unapproved };
        let has_begun = self.lanes_of(current).any(|lane| lane.started > 0);
        let after_bake = (0..current).find(|index| self.has_bake_left(*index)).map(|index| index + 1);
        after_bake.unwrap_or(current + usize::from(has_begun)).min(unapproved)
    }

    /// Whether any target is in or after a wave that still needs its approval.
    pub fn has_unapproved_targets(&self) -> bool {
        let unapproved = self.stages.iter().position(|stage| stage.awaits_approval);
        unapproved.is_some_and(|first| self.lanes.iter().any(|lane| lane.stage >= first && lane.total > 0))
    }

    /// A wave with no targets does not bake.
    fn has_bake_left(&self, index: usize) -> bool {
        !self.stages[index].bake.is_zero() && self.lanes_of(index).next().is_some()
    }

    /// The bake or the approval that keeps the wave `current` from starting. A wave with no targets still needs its
    /// approval, since that guards all that follows.
    pub(super) fn hold_before(&self, current: usize) -> Option<Hold> {
        let baking = (0..current).find(|index| self.has_bake_left(*index));
        baking.and_then(|index| self.stages[index].name.clone()).map(Hold::Bake).or_else(|| {
            self.stages[..=current].iter().find(|stage| stage.awaits_approval)?.name.clone().map(Hold::Approval)
        })
    }

    /// Starts the bake of each finished wave, and ends the bakes whose time has passed.
    pub(super) fn bake(&mut self, now: Time) {
        // While targets are being listed, a wave that has none yet cannot be told from one that has ended.
        for index in 0..self.current_stage().filter(|_| self.listing.is_none()).unwrap_or(0) {
            let has_targets = self.lanes_of(index).next().is_some();
            let stage = &mut self.stages[index];
            if has_targets && !stage.bake.is_zero() && *stage.bake_ends_at.get_or_insert(now.plus(stage.bake)) <= now {
                stage.bake = Duration::ZERO;
            }
        }
    }

    /// When the running bake ends, and so when [`Rollout::note_time`] must next be called.
    pub fn alarm(&self) -> Option<Time> {
        (0..self.stages.len())
            .filter(|index| self.has_bake_left(*index))
            .find_map(|index| self.stages[index].bake_ends_at)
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
