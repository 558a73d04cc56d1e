//! What holds a rollout back besides its window: a pause, a bake or an approval. And how people steer it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Counts, Halt, Lane, Position, Rollout};
use crate::ids::{OperationId, Time, WaveName};
use crate::operation::OperationStatus;
use crate::preferences::Preferences;
use crate::refusal::Refusal;
use crate::waves::Wave;

/// One wave of a rollout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub name: Option<WaveName>,
    pub(super) preferences: Preferences,
    /// Zero once it has passed.
    bake: Duration,
    pub bake_ends_at: Option<Time>,
    pub awaits_approval: bool,
    /// By whom, and when.
    pub approval: Option<(String, Time)>,
}

#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum Hold {
    #[strum(to_string = "it is paused")]
    Pause,
    #[strum(to_string = "the wave {0} is baking")]
    Bake(WaveName),
    #[strum(to_string = "the wave {0} needs approval")]
    Approval(WaveName),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Steering {
    Stop,
    Pause,
    Resume,
    /// Without a name, the wave that is waiting for it.
    Approve(Option<WaveName>),
    /// Only the concurrency and its mode can be given.
    Pace(Preferences),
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
    /// The first that has unfinished targets.
    pub(super) fn current_stage(&self) -> Option<usize> {
        self.lanes.iter().find(|lane| lane.finished() < lane.total).map(|lane| lane.stage)
    }

    fn lanes_of(&self, stage: usize) -> impl Iterator<Item = &Lane> + Clone {
        self.lanes.iter().filter(move |lane| lane.stage == stage)
    }

    /// A wave with no targets does not bake. Its approval is still needed, since it guards all that follows.
    pub fn hold(&self) -> Option<Hold> {
        let current = self.current_stage().filter(|_| self.halt.is_none() && self.listing.is_none())?;
        if self.is_paused {
            return Some(Hold::Pause);
        }
        self.gate_before(current)
    }

    fn gate_before(&self, current: usize) -> Option<Hold> {
        let is_baking = |index: &usize| !self.stages[*index].bake.is_zero() && self.lanes_of(*index).next().is_some();
        let baking = (0..current).find(is_baking).and_then(|index| self.stages[index].name.clone()).map(Hold::Bake);
        baking.or_else(|| {
            self.stages[..=current].iter().find(|stage| stage.awaits_approval)?.name.clone().map(Hold::Approval)
        })
    }

    pub(super) fn bake(&mut self, now: Time) {
        for index in 0..self.current_stage().unwrap_or(0) {
            let has_targets = self.lanes_of(index).next().is_some();
            let stage = &mut self.stages[index];
            if has_targets && !stage.bake.is_zero() && *stage.bake_ends_at.get_or_insert(now.plus(stage.bake)) <= now {
                stage.bake = Duration::ZERO;
            }
        }
    }

    /// When it must next be told the time.
    pub fn alarm(&self) -> Option<Time> {
        self.stages.iter().filter(|stage| !stage.bake.is_zero()).find_map(|stage| stage.bake_ends_at)
    }

    pub fn wave_of(&self, lane: &Lane) -> Option<&WaveName> {
        self.stages[lane.stage].name.as_ref()
    }

    /// The target's wave, if that has not begun and still may.
    pub fn wave_ahead(&self, position: Position) -> Option<&WaveName> {
        let (lane, current) = (self.lane_of(position)?, self.current_stage().filter(|_| self.halt.is_none())?);
        self.wave_of(lane)
            .filter(|_| lane.stage > current || lane.stage == current && self.gate_before(current).is_some())
    }

    pub fn waves(&self) -> impl Iterator<Item = (&Stage, Counts)> {
        let named = self.stages.iter().enumerate().filter(|(_, stage)| stage.name.is_some());
        named.map(|(index, stage)| (stage, self.counts(self.lanes_of(index))))
    }

    /// Says so if strict mode will run fewer at once than was asked for.
    pub fn narrowing_notice(&self) -> Option<String> {
        let sizes = |index| self.lanes_of(index).map(|lane| lane.total);
        self.stages.iter().enumerate().find_map(|(index, stage)| stage.preferences.narrowing_notice(sizes(index)))
    }

    fn approve(&mut self, name: Option<&WaveName>, (by, at): (&str, Time)) -> Result<String, Refusal> {
        let invalid = |problem: &str| Refusal::invalid("wave", problem);
        let waiting = match self.current_stage().and_then(|current| self.gate_before(current)) {
            Some(Hold::Approval(name)) if self.listing.is_none() => Some(name),
            _ => None,
        };
        let name = name
            .cloned()
            .or(waiting)
            .ok_or_else(|| invalid("none is waiting for approval; name one to approve it ahead"))?;
        let stage = self.stages.iter_mut().find(|stage| stage.name.as_ref() == Some(&name));
        let stage = stage.filter(|stage| stage.awaits_approval || stage.approval.is_some());
        let stage = stage.ok_or_else(|| invalid(&format!("the operation has no wave {name} that needs approval")))?;
        stage.awaits_approval = false;
        stage.approval.get_or_insert_with(|| (by.to_owned(), at));
        Ok(format!("approved the wave {name}"))
    }
}

impl Steering {
    /// Returns the operation's next status, and what was done in words. `rollout` is absent while it is
    /// queued. Work in flight is never interrupted, and doing the same twice changes nothing more.
    pub fn apply(
        &self,
        (id, status): (&OperationId, OperationStatus),
        rollout: Option<&mut Rollout>,
        stamp: (&str, Time),
    ) -> Result<(OperationStatus, String), Refusal> {
        use OperationStatus::{Paused, Running, Stopped, Stopping};
        let unfit = |problem| Err(Refusal::invalid(format!("operation {id}"), problem));
        let (next, what) = match (self, rollout) {
            _ if status.has_ended() => return Err(Refusal::OperationEnded { id: id.clone(), status }),
            (Self::Stop, None) => (Stopped, "stopped".to_owned()),
            (Self::Stop, Some(rollout)) => {
                rollout.halt(Halt::Stopped);
                (Stopping, "stopped".to_owned())
            }
            (_, None) => return unfit("it has not started yet, and until then can only be stopped"),
            _ if status == Stopping => return unfit("it is stopping"),
            (Self::Pause | Self::Resume, Some(rollout)) => {
                rollout.is_paused = *self == Self::Pause;
                if rollout.is_paused { (Paused, "paused".to_owned()) } else { (Running, "resumed".to_owned()) }
            }
            (Self::Approve(name), Some(rollout)) => (status, rollout.approve(name.as_ref(), stamp)?),
            (Self::Pace(given), Some(rollout)) => {
                given.check()?;
                if given.is_empty()
                    || !(Preferences { max_concurrent: None, concurrency_mode: None, ..given.clone() }).is_empty()
                {
                    return Err(Refusal::invalid("preferences", "give the concurrency or its mode, and nothing else"));
                }
                rollout.stages.iter_mut().for_each(|stage| stage.preferences = given.or(&stage.preferences));
                (status, "changed the concurrency".to_owned())
            }
        };
        Ok((next, what))
    }

    /// The operation's preferences afterwards.
    pub fn on_preferences(&self, before: &Preferences) -> Preferences {
        if let Self::Pace(given) = self { given.or(before) } else { before.clone() }
    }
}
