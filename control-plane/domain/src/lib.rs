//! Stackfleet's rules, as pure functions: no I/O, no clock and no randomness.
//!
//! A [`Request`] is resolved against a [`StackSet`] into a [`Start`]. Its [`Selection`] picks the
//! instances, its [`Plan`] says what to do with each, and a [`Rollout`] decides when.
//!
//! The types that derive `Serialize` are stored as JSON, so their field names are a data format.

mod admission;
mod definition;
mod driver;
mod ids;
mod instance;
mod operation;
mod outcome;
mod plan;
mod preferences;
mod refusal;
mod rollout;
mod selection;
mod stack_set;
mod targets;
mod values;

pub use admission::{Start, resolve};
pub use definition::{Definition, TagChanges, Tags};
pub use driver::Driver;
pub use ids::*;
pub use instance::{DetailedStatus, Instance, InstanceChange, InstanceFilter, InstanceState, InstanceStatus};
pub use operation::{Action, Change, OperationStatus, Request};
pub use outcome::{Failure, Outcome, Outputs, ResultStatus, Verdict};
pub use plan::{MAX_ATTEMPTS, Plan, Work};
pub use preferences::{Amount, ConcurrencyMode, Limits, Preferences, RegionConcurrency};
pub use refusal::Refusal;
pub use rollout::{Counts, Halt, Lane, Need, Position, Rollout};
pub use selection::{Choice, Selection, Survey};
pub use stack_set::{Scope, SetPatch, SetStatus, Settings, StackSet};
pub use targets::{Placement, TargetRule, TargetSpec, Targets};
pub use values::{Given, MASK, Value, ValueChanges, ValueSource, Values, effective_values};
