//! `operation …`.

use stackfleet_proto::v1::{
    DescribeOperationRequest, ListOperationResultsRequest, ListOperationsRequest, Operation, StopOperationRequest,
};

use super::follow::{self, Followed};
use super::{PAGE_SIZE, pages};
use crate::args::{OperationCommand, OperationName};
use crate::client::{Client, Stub};
use crate::error::Result;
use crate::output::{Report, json, text};

pub async fn run(client: &mut Client, command: OperationCommand) -> Result<Report> {
    let scope = client.scope();
    match command {
        OperationCommand::Show(name) => Ok(Report::new(describe(client, &name).await?, text::operation, json::message)),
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
            // By its id, so that a repeated call cannot stop an operation that came later.
            let request =
                StopOperationRequest { scope, operation_id: describe(client, &name).await?.id, stack_set: name.name };
            let operation = client.call(request, Stub::stop_operation).await?.operation.unwrap_or_default();
            follow::point_out_others(
                client,
                &operation.stack_set,
                std::slice::from_ref(&operation),
                "on this set goes on",
            )
            .await?;
            Ok(Report::new(operation, text::operation, json::message))
        }
    }
}

async fn describe(client: &mut Client, OperationName { name, id }: &OperationName) -> Result<Operation> {
    let request = DescribeOperationRequest {
        scope: client.scope(),
        stack_set: name.clone(),
        operation_id: id.clone().unwrap_or_default(),
    };
    Ok(client.call(request, Stub::describe_operation).await?.operation.unwrap_or_default())
}
