//! Makes one call to AWS, as often as it takes.

use std::fmt::Display;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use backon::{BackoffBuilder, ExponentialBuilder};
use stackfleet_proto::v1::StackResource;
use tokio::time::Instant;
use tracing::Instrument;

use super::aws::{Aws, Identity};
use crate::job::{Failure, Job};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(10))
    .with_jitter()
    .without_max_times();
/// A new role is refused for a short while.
const DENIAL_PATIENCE: Duration = Duration::from_secs(5);
/// A region that has not answered for this long may not exist, and the operation could never end.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(3_600);
/// Those who watch are told of a call that has failed this many times.
const QUIET_TRIES: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Throttled,
    /// A server's error or a broken connection. The call may have had its effect.
    Outage,
    Expired,
    /// A role could not be assumed.
    Denied,
    Refused,
}

#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub kind: Kind,
    pub code: String,
    pub message: String,
}

impl Fault {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, code: String::new(), message: message.to_string() }
    }

    /// Refusals about stacks nearly all have one code, and differ only in their text.
    pub fn says(&self, text: &str) -> bool {
        self.code == "ValidationError" && self.message.contains(text)
    }
}

pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E>> for Fault {
    fn from(error: SdkError<E>) -> Self {
        let (code, status) =
            (error.code().unwrap_or_default(), error.raw_response().map(|response| response.status().as_u16()));
        // What stands in front of a service may throttle in a form that the service's client cannot read.
        let body = error.raw_response().and_then(|response| response.body().bytes()).filter(|_| code.is_empty());
        let code =
            if String::from_utf8_lossy(body.unwrap_or_default()).contains("Throttling") { "Throttling" } else { code };
        let kind = match (&error, code, status) {
            (
                _,
                "Throttling" | "ThrottlingException" | "RequestLimitExceeded" | "TooManyRequestsException" | "SlowDown",
                _,
            )
            | (_, _, Some(429)) => Kind::Throttled,
            (_, "ExpiredToken" | "ExpiredTokenException", _) => Kind::Expired,
            (SdkError::ConstructionFailure(_), ..) => Kind::Refused,
            (_, _, Some(300..500)) => Kind::Refused,
            _ => Kind::Outage,
        };
        let message = match (error.message(), status) {
            (Some(message), _) => message.to_owned(),
            (None, Some(status)) => format!("AWS answered with HTTP status {status}"),
            (None, None) => root_cause(&error),
        };
        Self { kind, code: code.to_owned(), message }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(fault.message)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    Changes,
}

/// One task's account and region.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub aws: &'a Aws,
    pub job: &'a Job,
}

impl Target<'_> {
    pub fn execution_role(&self) -> Identity {
        let (assignment, task) = (&self.job.assignment, &self.job.task);
        let execution = format!("arn:{}:iam::{}:role/{}", task.partition, task.account, assignment.execution_role_name);
        let administration = Some(assignment.administration_role_arn.clone()).filter(|arn| !arn.is_empty());
        Identity { roles: administration.into_iter().chain([execution]).collect(), region: task.region.clone() }
    }

    pub async fn cloudformation<T, E, F>(
        &self,
        name: &str,
        effect: Effect,
        send: impl Fn(aws_sdk_cloudformation::Client) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, E>>,
        Fault: From<E>,
    {
        self.call(name, effect, &self.execution_role(), |config| send(aws_sdk_cloudformation::Client::new(config)))
            .await
    }

    /// Throttling and outages are waited out here, so that they spend none of the failure tolerance.
    pub async fn call<T, E, F>(
        &self,
        name: &str,
        effect: Effect,
        identity: &Identity,
        send: impl Fn(&SdkConfig) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, E>>,
        Fault: From<E>,
    {
        let (mut delays, mut tries, mut failing) = (BACKOFF.build(), 0, None);
        loop {
            let permit = self.aws.calls.acquire().await;
            // Boxed only now, so that a task that waits is small.
            let attempt = Box::pin(async {
                let denied = |fault: Fault| {
                    if fault.code == "AccessDenied" { Fault { kind: Kind::Denied, ..fault } } else { fault }
                };
                let config = self.aws.config(identity).await.map_err(denied)?;
                if effect == Effect::Changes {
                    self.job.lease.confirm().await;
                }
                Ok::<_, Fault>(send(&config).await?)
            });
            let fault =
                match attempt.instrument(tracing::info_span!("call", otel.name = name, otel.kind = "client")).await {
                    Ok(answer) => return Ok(answer),
                    Err(fault) => fault,
                };
            drop(permit);
            failing.take_if(|(kind, _)| *kind != fault.kind);
            let (_, since) = *failing.get_or_insert((fault.kind, Instant::now()));
            let patience = match fault.kind {
                Kind::Throttled => Duration::MAX,
                Kind::Outage => OUTAGE_PATIENCE,
                Kind::Expired | Kind::Denied => DENIAL_PATIENCE,
                Kind::Refused => Duration::ZERO,
            };
            if since.elapsed() >= patience {
                return Err(fault);
            }
            if fault.kind == Kind::Expired {
                self.aws.forget(identity).await;
            }
            tries += 1;
            if tries == QUIET_TRIES {
                let (logical_id, status_reason) =
                    (self.job.task.stack_name.clone(), format!("{name}: {}", fault.message));
                self.job.tell(StackResource {
                    logical_id,
                    status: "RETRYING".to_owned(),
                    status_reason,
                    ..Default::default()
                });
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }
}
