//! Runs one task from its assignment to its report.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use stackfleet_proto::trace;
use stackfleet_proto::v1::{Assignment, Report, Task, TaskKind, TaskStatus};
use tracing::{Instrument, field};

use crate::drivers::{Driver, DriverConfig};
use crate::job::{Deployed, Failure, Job};
use crate::lease::Lease;
use crate::templates::Templates;

const MAX_REASON_BYTES: usize = 8 << 10;
/// For all of one stack's outputs. They are stored with the instance, in a batch with others.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

pub(crate) struct Executor {
    drivers: BTreeMap<&'static str, Box<dyn Driver>>,
    templates: Templates,
}

impl Executor {
    pub fn new(drivers: &[DriverConfig], templates: Templates) -> Self {
        Self { drivers: drivers.iter().map(DriverConfig::build).collect(), templates }
    }

    pub fn driver_names(&self) -> Vec<String> {
        self.drivers.keys().map(ToString::to_string).collect()
    }

    pub fn call_timeout(&self) -> Duration {
        self.drivers.values().map(|driver| driver.call_timeout()).max().unwrap_or_default()
    }

    pub async fn run(&self, assignment: Arc<Assignment>, task: Task, lease: Lease) -> Report {
        let span = tracing::info_span!(
            "task",
            otel.kind = "consumer",
            otel.status_code = field::Empty,
            stack_set = assignment.stack_set_id,
            operation = assignment.operation_id,
            driver = assignment.driver,
            account = task.account,
            region = task.region,
            attempt = task.attempt,
        );
        trace::continue_from(&span, &assignment.traceparent);
        let id = task.lease;
        let work = AssertUnwindSafe(self.carry_out(assignment, task, lease)).catch_unwind().instrument(span.clone());
        match work.await.unwrap_or_else(|_| Err(Failure::new("the driver crashed; the worker's log says where"))) {
            Ok(Deployed { stack_id, outputs }) => {
                Report { lease: id, status: TaskStatus::Succeeded.into(), reason: String::new(), stack_id, outputs }
            }
            Err(Failure { mut reason, stack_id, is_untouched }) => {
                reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
                span.record("otel.status_code", "error").in_scope(|| tracing::info!(reason, "task failed"));
                let status = if is_untouched { TaskStatus::Declined } else { TaskStatus::Failed };
                Report { lease: id, status: status.into(), reason, stack_id, outputs: BTreeMap::new() }
            }
        }
    }

    async fn carry_out(&self, assignment: Arc<Assignment>, task: Task, lease: Lease) -> Result<Deployed, Failure> {
        let unserved = || Failure::untouched(format!("this worker has no driver {}", assignment.driver));
        let driver = self.drivers.get(assignment.driver.as_str()).ok_or_else(unserved)?;
        let source = self.templates.get(&assignment.template_digest).await.map_err(Failure::untouched)?;
        let job = Job { assignment, task, source, lease };
        let mut result = match job.assignment.kind() {
            TaskKind::Apply => driver.apply(&job).await,
            TaskKind::Delete => driver.delete(&job).await.map(|()| Deployed::default()),
            TaskKind::Unspecified => Err(Failure::untouched("this worker is too old for this kind of task")),
        };
        match &mut result {
            Ok(deployed) => {
                deployed.outputs.values_mut().for_each(|value| job.scrub(value));
                cap(&mut deployed.outputs);
            }
            Err(failure) => job.scrub(&mut failure.reason),
        }
        result
    }
}

fn cap(outputs: &mut BTreeMap<String, String>) {
    let mut room = MAX_OUTPUT_BYTES;
    for value in outputs.values_mut() {
        match room.checked_sub(value.len()) {
            Some(left) => room = left,
            None => *value = format!("<left out: {} bytes>", value.len()),
        }
    }
}
