//! Stackfleet's rules, as pure functions: no I/O, no clock and no randomness.
//!
//! A [`Request`] is resolved against a [`StackSet`] into a [`Start`]. Its [`Selection`] picks the
//! instances, its [`Plan`] says what to do with each, and a [`Rollout`] decides when.
//!
//! The types that derive `Serialize` are stored as JSON, so their field names are a data format.

mod access;
mod account_list;
mod admission;
mod auto_deployment;
mod causes;
mod definition;
mod drift;
mod driver;
mod environment;
mod footprint;
mod forecast;
mod ids;
mod import;
mod inputs;
mod instance;
mod operation;
mod organization;
mod outcome;
mod plan;
mod preferences;
mod principal;
mod refusal;
mod rollout;
mod rules;
mod selection;
mod settings;
mod stack_set;
mod target_spec;
mod targets;
mod values;
mod waves;

pub use access::{Access, CallAs, Caller, Standing};
pub use account_list::{ListError, MAX_LIST_BYTES, parse_account_list, parse_stack_list};
pub use admission::{Circumstances, Layers, Start, resolve};
pub use auto_deployment::{Losses, Movement, dependency_order};
pub use causes::{Cause, Causes};
pub use definition::{Definition, TagChanges, Tags};
pub use drift::{DetectionStatus, Difference, DriftStatus, DriftSummary, ResourceDrift, ResourceDriftStatus};
pub use driver::Driver;
pub use environment::{Environment, EnvironmentChanges};
pub use footprint::{Footprint, MAX_RUNNING_PER_SET};
pub use forecast::{Changes, Deployment, Effect, Forecast, Forecaster, Group, Preview};
pub use ids::*;
pub use import::{AWAITED_TEMPLATE, ObservedStack};
pub use instance::{DetailedStatus, Instance, InstanceChange, InstanceFilter, InstanceState, InstanceStatus};
pub use operation::{Action, Change, OperationStatus, Request};
pub use organization::{AccountStatus, Member, Organization, OrganizationChange, Snapshot, Turnover, Unit};
pub use outcome::{Failure, GateResult, GateStatus, Inventory, Outcome, Outputs, ResultStatus, StackResource, Verdict};
pub use plan::{MAX_ATTEMPTS, Plan, SUSPECT_ATTEMPT, Work};
pub use preferences::{Amount, ConcurrencyMode, Limits, Preferences, RegionConcurrency};
pub use principal::{Permission, Principal, Role};
pub use refusal::Refusal;
pub use rollout::{Counts, Halt, Hold, Lane, Need, Position, Rollout, Stage, Steering};
pub use rules::{Rules, TargetRule};
pub use selection::{Choice, MOST_LAYERS, Selection, Survey};
pub use settings::{AutoDeployment, Edit, Peer, PermissionModel, Settings};
pub use stack_set::{History, Population, Scope, SetPatch, SetStatus, StackSet};
pub use target_spec::{AccountFilter, Audience, TargetSpec};
pub use targets::{Placement, Targets};
pub use values::{Given, OutputRef, Value, ValueChanges, ValueSource, Values};
pub use waves::Wave;
