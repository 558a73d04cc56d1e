//! Follows operations to their end, and sums them up.

use serde_json::{Value as Json, json};
use stackfleet_proto::v1::{
    Action, DescribeStackSetRequest, Operation, OperationOptions, OperationResult, OperationStatus,
    WatchOperationRequest,
};

use crate::args::OperationFlags;
use crate::client::{Client, Stub};
use crate::error::{Error, Exit, Result};
use crate::output::progress::{Progress, SHORT_WAIT};
use crate::output::text::{self, Label};
use crate::output::{self, Report, json};

/// An operation as it was last seen.
pub struct Followed {
    operation: Operation,
    failures: Vec<OperationResult>,
    /// Where the local driver has put its stacks, if that is known.
    stacks: String,
}

/// The options for a request that starts operations.
pub fn options(client: &Client, flags: &OperationFlags) -> Result<OperationOptions> {
    if flags.detach && !client.has_lasting_server() {
        return Err(Error::refused(
            "--detach needs a server that outlives this command: give --server, or run `stackfleet dev`",
        ));
    }
    Ok(flags.message())
}

/// What every command does once the server has accepted its operations.
pub async fn conclude(
    client: &mut Client,
    flags: &OperationFlags,
    operations: Vec<Operation>,
    notices: Vec<String>,
) -> Result<Report> {
    notices.iter().for_each(output::notice);
    let mut followed = Vec::new();
    for operation in operations {
        followed.push(match flags.detach {
            true => Followed { operation, failures: Vec::new(), stacks: String::new() },
            false => watch(client, operation).await?,
        });
    }
    let exits = || followed.iter().map(Followed::exit);
    let exit = exits().find(|exit| *exit == Exit::Failed).or_else(|| exits().find(|exit| *exit != Exit::Done));
    let mut report = Report::new(
        followed,
        |followed| match followed.is_empty() {
            true => "unchanged: the set and its instances already match the manifest".to_owned(),
            false => text::paragraphs(followed.iter().map(Followed::text)),
        },
        move |followed| json!({ "unchanged": followed.is_empty(), "operations": followed.iter().map(Followed::json).collect::<Json>(), "notices": notices }),
    );
    report.exit = exit.unwrap_or(Exit::Done);
    Ok(report)
}

/// Carries on from where it was if the stream breaks.
pub async fn watch(client: &mut Client, mut operation: Operation) -> Result<Followed> {
    if operation.end_time.is_none() {
        client.want_workers()?;
    }
    let mut request = WatchOperationRequest {
        scope: client.scope(),
        stack_set: operation.stack_set.clone(),
        operation_id: operation.id.clone(),
        resume_token: String::new(),
        failures_only: true,
    };
    let (mut progress, mut failures) = (Progress::new(), Vec::new());
    'connection: loop {
        let mut stream = client.call(request.clone(), Stub::watch_operation).await?;
        loop {
            match tokio::time::timeout(SHORT_WAIT, stream.message()).await {
                Err(_) => progress.show(&operation, &[]),
                Ok(Ok(Some(message))) => {
                    operation = message.operation.unwrap_or(operation);
                    progress.show(&operation, &message.results);
                    failures.extend(message.results);
                    request.resume_token = message.resume_token;
                }
                Ok(Ok(None)) if operation.end_time.is_some() => break 'connection,
                Ok(ended) => {
                    client
                        .recover(ended.err().unwrap_or_else(|| tonic::Status::unavailable("the stream ended early")))
                        .await?;
                    continue 'connection;
                }
            }
        }
    }
    drop(progress);
    Ok(Followed { stacks: local_stacks(client, request.stack_set, &operation).await?, operation, failures })
}

async fn local_stacks(client: &mut Client, stack_set: String, operation: &Operation) -> Result<String> {
    let has_deployed =
        operation.action() != Action::Delete && operation.counts.is_some_and(|counts| counts.succeeded > 0);
    let Some(root) = client.local_root().filter(|_| has_deployed) else { return Ok(String::new()) };
    let request = DescribeStackSetRequest { scope: client.scope(), stack_set };
    let set = client.call(request, Stub::describe_stack_set).await?.stack_set.filter(|set| set.driver == "local");
    Ok(set.map(|set| format!("{}/<account>/<region>/StackSet-{}-*/", root.display(), set.name)).unwrap_or_default())
}

impl Followed {
    pub fn exit(&self) -> Exit {
        match self.operation.status() {
            OperationStatus::Failed | OperationStatus::Stopped => Exit::Failed,
            OperationStatus::Succeeded if self.operation.counts.is_some_and(|counts| counts.failed > 0) => {
                Exit::ToleratedFailures
            }
            _ => Exit::Done,
        }
    }

    pub fn json(&self) -> Json {
        let mut operation = json::message(&self.operation);
        operation["failures"] = json::messages(&self.failures);
        operation
    }

    pub fn text(&self) -> String {
        let Self { operation, failures, stacks } = self;
        let Operation { id, stack_set, status_reason, .. } = operation;
        let what = format!("{stack_set}: {} {}", operation.action().label().to_lowercase(), operation.status().label());
        if operation.end_time.is_none() {
            return format!("{what}\nFollow it with: stackfleet operation watch {stack_set} {id}");
        }
        let took = text::duration(operation).map(|duration| format!(" in {duration}")).unwrap_or_default();
        let detail = match self.exit() {
            Exit::Failed => status_reason.clone(),
            Exit::ToleratedFailures => text::count(operation.counts.unwrap_or_default().failed, "tolerated failure"),
            _ => text::count(operation.counts.unwrap_or_default().succeeded, "instance"),
        };
        let pointers = text::facts([
            ("Stacks", stacks.clone()),
            ("Results", format!("stackfleet operation results {stack_set} {id}")),
        ]);
        text::paragraphs([
            format!("{what}{took}: {detail}"),
            text::regions(operation),
            text::failures(failures),
            pointers,
        ])
    }
}
