//! Runs one task from its assignment to its report.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use stackfleet_proto::trace;
use stackfleet_proto::v1::{Assignment, ObservedStack, Report, Task, TaskEvent, TaskKind, TaskStatus};
use tokio::sync::mpsc;
use tracing::{Instrument, field};

use crate::drift;
use crate::drivers::{Driver, DriverConfig};
use crate::job::{Deployed, Failure, Job, Notes, Observed};
use crate::lease::Lease;
use crate::secrets::MASK;
use crate::templates::Templates;

const MAX_REASON_BYTES: usize = 8 << 10;
/// For all of one stack's outputs. They are stored with the instance, in a batch with others.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

pub(crate) struct Executor {
    drivers: BTreeMap<&'static str, Box<dyn Driver>>,
    templates: Templates,
    events: mpsc::Sender<TaskEvent>,
}

impl Executor {
    pub fn new(drivers: &[DriverConfig], templates: Templates, events: mpsc::Sender<TaskEvent>) -> Self {
        Self { drivers: drivers.iter().map(DriverConfig::build).collect(), templates, events }
    }

    pub fn call_timeouts(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        self.drivers.iter().map(|(name, driver)| (*name, driver.call_timeout()))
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
        let crashed = |_| Err(Failure::new("the driver crashed; the worker's log says where"));
        let report = work.await.unwrap_or_else(crashed).unwrap_or_else(failed);
        if report.status() != TaskStatus::Succeeded {
            span.record("otel.status_code", "error").in_scope(|| tracing::info!(reason = report.reason, "task failed"));
        }
        Report { lease: id, ..report }
    }

    /// Fails only if the task never reached its driver.
    async fn carry_out(&self, assignment: Arc<Assignment>, task: Task, lease: Lease) -> Result<Report, Failure> {
        let unserved = || Failure::untouched(format!("this worker has no driver {}", assignment.driver));
        let driver = self.drivers.get(assignment.driver.as_str()).ok_or_else(unserved)?;
        let source = self.templates.get(&assignment.template_digest).await.map_err(Failure::untouched)?;
        let mut files = BTreeMap::new();
        for (name, digest) in &assignment.files {
            files.insert(name.clone(), self.templates.file(digest).await.map_err(Failure::untouched)?);
        }
        let job =
            Job { assignment, task, source, files, lease, events: self.events.clone(), notes: Default::default() };
        let result = perform(driver.as_ref(), &job).await;

        let (Notes { mut resources, mut resolved_values, mut gate }, secrets) =
            (std::mem::take(&mut *job.notes()), job.secrets());
        resources.iter_mut().for_each(|resource| secrets.scrub_resource(resource));
        resolved_values.retain(|name, _| !job.is_secret(name));
        gate.iter_mut().for_each(|gate| _ = secrets.scrub(&mut gate.reason));
        let report = match result {
            Ok(report) => Report { status: TaskStatus::Succeeded.into(), ..report },
            Err(mut failure) => {
                secrets.scrub(&mut failure.reason);
                failed(failure)
            }
        };
        Ok(Report { resources, resolved_values, gate, ..report })
    }
}

fn failed(Failure { mut reason, stack_id, is_untouched }: Failure) -> Report {
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    let status = if is_untouched { TaskStatus::Declined } else { TaskStatus::Failed };
    Report { status: status.into(), reason, stack_id, ..Report::default() }
}

async fn perform(driver: &dyn Driver, job: &Job) -> Result<Report, Failure> {
    let report = |Deployed { stack_id, mut outputs }| {
        job.scrub_outputs(&mut outputs);
        cap(&mut outputs);
        Report { stack_id, outputs, ..Report::default() }
    };
    match job.assignment.kind() {
        TaskKind::Apply => driver.apply(job).await.map(report),
        TaskKind::Delete => driver.delete(job).await.map(|()| Report::default()),
        TaskKind::DetectDrift => {
            let mut drifts = driver.detect_drift(job).await?;
            drift::make_reportable(&mut drifts, &job.secrets());
            Ok(Report { drifts, ..Report::default() })
        }
        TaskKind::Observe => {
            let Observed { stack, template, mut values } = driver.observe(job).await?;
            values.retain(|name, value| value != MASK && !job.is_secret(name));
            let template_body = Some(template).filter(|template| *template != job.source.body);
            Ok(Report { observed: Some(ObservedStack { template_body, parameters: values }), ..report(stack) })
        }
        TaskKind::Unspecified => Err(Failure::untouched("this worker is too old for this kind of task")),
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
