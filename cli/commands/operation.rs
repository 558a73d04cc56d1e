//! `operation …`.

use stackfleet_proto::v1::*;

use super::follow::{self, Followed};
use super::{PAGE_SIZE, pages, starting};
use crate::args::{OperationCommand, OperationName, PreferenceFlags};
use crate::client::{Client, Stub};
use crate::error::Result;
use crate::output::{self, Report, json, text};

/// Names the operation by its id, so that a repeated call cannot reach one that came later.
macro_rules! steer {
($client:ident, $name:ident, $request:ident { $($field:ident)? }, $method:ident) => {{
let operation_id = describe($client, &$name).await?.id;
let request = $request { scope: $client.scope(), stack_set: $name.name, operation_id, $($field)? };
$client.call(request, Stub::$method).await?
}};
}

pub async fn run(client: &mut Client, command: OperationCommand) -> Result<Report> {
    let scope = client.scope();
    match command {
        OperationCommand::Show(name) => {
            let operation = describe(client, &name).await?;
            let causes = follow::causes(client, &Operation { stack_set: name.name, ..operation.clone() }).await?;
            let mut fields = json::message(&operation);
            fields["failure_causes"] = json::messages(&causes);
            Ok(Report::of(text::paragraphs([text::operation(&operation), text::causes(&causes)]), fields))
        }
        OperationCommand::List { name, limit } => {
            let operations = pages(limit.unwrap_or(usize::MAX), async |page_token| {
                let request = ListOperationsRequest {
                    scope: scope.clone(),
                    stack_set: name.clone(),
                    unfinished_only: false,
                    page_size: PAGE_SIZE,
                    page_token,
                };
                client.call(request, Stub::list_operations).await.map(|page| (page.operations, page.next_page_token))
            });
            Ok(Report::list(operations.await?, "operations", text::operations))
        }
        OperationCommand::Results { operation, status } => {
            let request = ListOperationResultsRequest {
                scope,
                operation_id: describe(client, &operation).await?.id,
                stack_set: operation.name,
                status: status.map_or(0, i32::from),
                page_size: PAGE_SIZE,
                page_token: String::new(),
            };
            let results = pages(usize::MAX, async |page_token| {
                let request = ListOperationResultsRequest { page_token, ..request.clone() };
                client
                    .call(request, Stub::list_operation_results)
                    .await
                    .map(|page| (page.results, page.next_page_token))
            });
            Ok(Report::list(results.await?, "such results", text::results))
        }
        OperationCommand::Watch(name) => {
            let operation = describe(client, &name).await?;
            follow::announce_resumed(client, std::slice::from_ref(&operation)).await?;
            let followed = follow::watch(client, Operation { stack_set: name.name, ..operation }, true).await?;
            let exit = followed.exit();
            let mut report = Report::new(followed, Followed::text, Followed::json);
            report.exit = exit;
            Ok(report)
        }
        OperationCommand::Stop(name) => {
            let operation = steer!(client, name, StopOperationRequest {}, stop_operation).operation.unwrap_or_default();
            follow::point_out_others(
                client,
                &operation.stack_set,
                std::slice::from_ref(&operation),
                "on this set goes on",
            )
            .await?;
            Ok(steered(Some(operation)))
        }
        OperationCommand::Pause(name) => {
            Ok(steered(steer!(client, name, PauseOperationRequest {}, pause_operation).operation))
        }
        OperationCommand::Resume(name) => {
            Ok(steered(steer!(client, name, ResumeOperationRequest {}, resume_operation).operation))
        }
        OperationCommand::Approve { operation: name, wave } => {
            // By its name, so that a repeated call cannot approve the next one.
            let found = describe(client, &name).await?;
            let waiting =
                found.waves.iter().find(|wave| wave.awaits_approval).filter(|_| found.waiting_for() == Wait::Approval);
            let wave = wave.or(waiting.map(|wave| wave.name.clone())).unwrap_or_default();
            Ok(steered(steer!(client, name, ApproveOperationRequest { wave }, approve_operation).operation))
        }
        OperationCommand::Update { operation: name, max_concurrent, concurrency_mode } => {
            let preferences =
                Some(PreferenceFlags { max_concurrent, concurrency_mode, ..Default::default() }.message());
            let response = steer!(client, name, UpdateOperationRequest { preferences }, update_operation);
            response.notices.iter().for_each(output::notice);
            Ok(steered(response.operation))
        }
        OperationCommand::Retry { original: OperationName { name, id }, operation } => {
            let request =
                RetryOperationRequest { scope, stack_set: name, operation_id: id.unwrap_or_default(), options: None };
            starting::run(client, &operation, request).await
        }
    }
}

fn steered(operation: Option<Operation>) -> Report {
    Report::new(operation.unwrap_or_default(), text::operation, json::message)
}

async fn describe(client: &mut Client, OperationName { name, id }: &OperationName) -> Result<Operation> {
    let request = DescribeOperationRequest {
        include_targets: false,
        scope: client.scope(),
        stack_set: name.clone(),
        operation_id: id.clone().unwrap_or_default(),
    };
    Ok(client.call(request, Stub::describe_operation).await?.operation.unwrap_or_default())
}
