//! An operation's part of a trace.
//!
//! No span is held open, because an operation can outlive any process. Span ids are derived from the operation, so
//! tasks can name their parent at once, and the spans are exported when the operation ends.

use std::time::{SystemTime, UNIX_EPOCH};

use stackfleet_domain::ids::{OperationKey, SetName, Time};
use stackfleet_domain::operation::OperationStatus;
use stackfleet_domain::rollout::{Lane, Position, Rollout};
use stackfleet_proto::trace::{self, Past, Place};
use uuid::Uuid;

use crate::store::operations::Operation;

/// An operation with more targets traces about this many of them, each in a trace of its own.
const TRACED_TASKS: u32 = 1_000;

pub(crate) struct Spans {
    caller: Place,
    seed: Uuid,
}

fn system_time(time: Time) -> SystemTime {
    UNIX_EPOCH + time.since(Time(0))
}

impl Spans {
    /// Returns `None` if the operation is not part of a trace.
    pub fn of(operation: OperationKey, traceparent: &str) -> Option<Self> {
        let caller = Place::parse(traceparent)?;
        Some(Self { caller, seed: Uuid::new_v5(&Uuid::nil(), format!("{traceparent}/{}", operation.0).as_bytes()) })
    }

    pub fn trace_id(&self) -> String {
        self.caller.trace_id()
    }

    fn place(&self, name: &str) -> Place {
        self.caller.with_id(Uuid::new_v5(&self.seed, name.as_bytes()).as_u64_pair().1.to_be_bytes())
    }

    fn of_lane(&self, lane: &Lane) -> Place {
        self.place(&lane.positions().start.to_string())
    }

    /// Whether the rollout is so large that each traced task gets a trace of its own.
    pub fn are_linked(rollout: &Rollout) -> bool {
        rollout.total() > TRACED_TASKS
    }

    /// The `traceparent` for a task, or `None` if it is not sampled. A task that has lost a worker is always sampled.
    pub fn of_task(&self, rollout: &Rollout, position: Position, attempt: u32) -> Option<String> {
        if attempt == 1 && !position.is_multiple_of(rollout.total().div_ceil(TRACED_TASKS)) {
            return None;
        }
        // A server that exports nothing still passes the caller's trace on to its workers.
        if trace::is_exported() {
            self.of_lane(rollout.lane_of(position)?).traceparent()
        } else {
            self.caller.traceparent()
        }
    }
}

/// Exports the spans of an operation whose end has been committed.
pub(crate) fn export(set: &SetName, operation: &Operation) {
    let (Some(spans), Some(end)) = (Spans::of(operation.key, &operation.traceparent), operation.ended_at) else {
        return;
    };
    let past = |name: &str, start, end, attributes, error| Past {
        name: name.to_owned(),
        start: system_time(start),
        end: system_time(end),
        attributes,
        error,
    };
    let attributes = vec![
        ("stack_set", set.to_string()),
        ("operation", operation.id.to_string()),
        ("action", <&str>::from(operation.action).to_owned()),
        ("status", operation.status.to_string()),
        ("requested_by", operation.requested_by.clone()),
    ];
    let (whole, since) = (spans.place("operation"), operation.created_at);
    let error = (operation.status == OperationStatus::Failed).then(|| operation.reason.clone());
    whole.export(&spans.caller, past("operation", since, end, attributes, error));
    spans.place("queue").export(&whole, past("queue", since, operation.started_at.unwrap_or(end), Vec::new(), None));
    let Some(rollout) = &operation.rollout else { return };
    for (lane, start) in rollout.lanes().iter().filter_map(|lane| Some((lane, lane.started_at?))) {
        let counts = rollout.counts([lane]);
        let mut attributes = vec![("region", lane.region.to_string()), ("targets", counts.total.to_string())];
        attributes.extend(rollout.wave_of(lane).map(|wave| ("wave", wave.to_string())));
        let error = (counts.failed > 0).then(|| format!("{} failed", counts.failed));
        spans.of_lane(lane).export(&whole, past("region", start, lane.ended_at.unwrap_or(end), attributes, error));
    }
}
