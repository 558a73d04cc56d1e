//! `StackSetService`.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use stackfleet_domain::{Change, InstanceFilter, Refusal, ResultStatus};
use stackfleet_proto::trace;
use stackfleet_proto::v1::stack_set_service_server::StackSetService;
use stackfleet_proto::v1::*;
use tonic::{Request, Response, Status};

use super::enums::Wire;
use super::{Grpc, decode, encode};
use crate::api::token;
use crate::catalog::Upload;
use crate::error::Result;
use crate::service::{NewSet, Progress, SetRef, Submission, Submitted};

type Reply<T> = std::result::Result<Response<T>, Status>;

/// Lets a handler use `?` on refusals and on the store's errors alike.
async fn reply<T>(handler: impl Future<Output = Result<T>>) -> Reply<T> {
    Ok(Response::new(handler.await?))
}

/// The message, and the trace that an operation's tasks will be part of.
fn traced<T>(request: Request<T>) -> (T, String) {
    const LONGEST: usize = 128;
    // A server that exports no spans still passes the caller's trace on to its workers.
    let callers =
        || Some(request.metadata().get(trace::HEADER)?.to_str().ok().filter(|text| text.len() <= LONGEST)?.to_owned());
    let traceparent = trace::traceparent(&tracing::Span::current()).or_else(callers).unwrap_or_default();
    (request.into_inner(), traceparent)
}

fn submission(
    set: SetRef,
    change: Change,
    options: Option<OperationOptions>,
    traceparent: String,
) -> Result<Submission> {
    let options = options.unwrap_or_default();
    let preferences = decode::preferences(options.preferences.unwrap_or_default())?;
    Ok(Submission {
        set,
        driver: None,
        request: stackfleet_domain::Request { change, preferences, disable_rollback: options.disable_rollback },
        upload: None,
        id: decode::optional("operation_id", &options.operation_id)?,
        refuse_if_busy: options.refuse_if_busy,
        traceparent,
    })
}

impl Grpc {
    async fn submit(&self, submission: Submission) -> Result<(Option<Operation>, Vec<String>)> {
        let Submitted { operation, notices } = self.0.submit(submission).await?;
        Ok((operation.map(encode::operation), notices))
    }
}

#[tonic::async_trait]
impl StackSetService for Grpc {
    async fn create_stack_set(&self, request: Request<CreateStackSetRequest>) -> Reply<CreateStackSetResponse> {
        let request = request.into_inner();
        reply(async {
            let (patch, upload) = decode::spec(&self.0.catalog, request.spec).await?;
            let upload: Upload = upload.ok_or_else(|| Refusal::invalid("template", "a new stack set needs one"))?;
            let notices = upload.notices().collect();
            let new = NewSet {
                scope: decode::scope(request.scope)?,
                name: decode::required("name", &request.name)?,
                driver: decode::driver(&request.driver)?,
                token: decode::optional("request_token", &request.request_token)?,
                patch,
                upload,
            };
            Ok(CreateStackSetResponse { stack_set: Some(encode::set(self.0.create_set(new).await?)), notices })
        })
        .await
    }

    async fn update_stack_set(&self, request: Request<UpdateStackSetRequest>) -> Reply<UpdateStackSetResponse> {
        let (request, traceparent) = traced(request);
        reply(async {
            let (patch, upload) = decode::spec(&self.0.catalog, request.spec).await?;
            let targets = request.targets.map(|targets| decode::targets(Some(targets))).transpose()?;
            let set = decode::set(request.scope, &request.stack_set)?;
            let submission = submission(set, Change::UpdateSet { patch, targets }, request.options, traceparent)?;
            let (operation, notices) =
                self.submit(Submission { driver: decode::driver(&request.driver)?, upload, ..submission }).await?;
            Ok(UpdateStackSetResponse { operation, notices })
        })
        .await
    }

    async fn apply_stack_set(&self, request: Request<ApplyStackSetRequest>) -> Reply<ApplyStackSetResponse> {
        let (request, traceparent) = traced(request);
        reply(async {
            let (patch, upload) = decode::spec(&self.0.catalog, request.spec).await?;
            let set = SetRef {
                scope: decode::scope(request.scope)?,
                name: decode::required("name", &request.name)?,
                uuid: None,
            };
            let change = Change::Apply { patch, rules: decode::rules(request.targets)? };
            let submission = submission(set, change, request.options, traceparent)?;
            let (operation, notices) =
                self.submit(Submission { driver: decode::driver(&request.driver)?, upload, ..submission }).await?;
            Ok(ApplyStackSetResponse { operations: Vec::from_iter(operation), notices })
        })
        .await
    }

    async fn describe_stack_set(&self, request: Request<DescribeStackSetRequest>) -> Reply<DescribeStackSetResponse> {
        let request = request.into_inner();
        reply(async {
            let (set, template_body) = self.0.describe_set(&decode::set(request.scope, &request.stack_set)?).await?;
            Ok(DescribeStackSetResponse { stack_set: Some(encode::set(set)), template_body })
        })
        .await
    }

    async fn list_stack_sets(&self, request: Request<ListStackSetsRequest>) -> Reply<ListStackSetsResponse> {
        let request = request.into_inner();
        reply(async {
            let (scope, status) = (decode::scope(request.scope)?, Wire::from_wire("status", request.status)?);
            let cursor = token::decode("page_token", &request.page_token)?;
            let page = self.0.list_sets(&scope, status, cursor, decode::page_size(request.page_size)).await?;
            Ok(ListStackSetsResponse {
                stack_sets: page.items.into_iter().map(encode::set).collect(),
                next_page_token: token::encode(page.next),
            })
        })
        .await
    }

    async fn delete_stack_set(&self, request: Request<DeleteStackSetRequest>) -> Reply<DeleteStackSetResponse> {
        let request = request.into_inner();
        reply(async {
            Ok(DeleteStackSetResponse {
                existed: self.0.delete_set(decode::set(request.scope, &request.stack_set)?).await?,
            })
        })
        .await
    }

    async fn create_stack_instances(
        &self,
        request: Request<CreateStackInstancesRequest>,
    ) -> Reply<CreateStackInstancesResponse> {
        let (request, traceparent) = traced(request);
        reply(async {
            let set = decode::set(request.scope, &request.stack_set)?;
            let change = Change::CreateInstances {
                targets: decode::targets(request.targets)?,
                overrides: decode::changes("overrides", request.overrides)?,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, traceparent)?).await?;
            Ok(CreateStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn update_stack_instances(
        &self,
        request: Request<UpdateStackInstancesRequest>,
    ) -> Reply<UpdateStackInstancesResponse> {
        let (request, traceparent) = traced(request);
        reply(async {
            let set = decode::set(request.scope, &request.stack_set)?;
            let change = Change::UpdateInstances {
                targets: decode::targets(request.targets)?,
                overrides: decode::changes("overrides", request.overrides)?,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, traceparent)?).await?;
            Ok(UpdateStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn delete_stack_instances(
        &self,
        request: Request<DeleteStackInstancesRequest>,
    ) -> Reply<DeleteStackInstancesResponse> {
        let (request, traceparent) = traced(request);
        reply(async {
            let set = decode::set(request.scope, &request.stack_set)?;
            let change = Change::DeleteInstances {
                targets: decode::targets(request.targets)?,
                retain_stacks: request.retain_stacks,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, traceparent)?).await?;
            Ok(DeleteStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn describe_stack_instance(
        &self,
        request: Request<DescribeStackInstanceRequest>,
    ) -> Reply<DescribeStackInstanceResponse> {
        let request = request.into_inner();
        reply(async {
            let set = decode::set(request.scope, &request.stack_set)?;
            let (account, region) =
                (decode::required("account", &request.account)?, decode::required("region", &request.region)?);
            Ok(DescribeStackInstanceResponse {
                instance: Some(encode::instance(self.0.describe_instance(&set, account, region).await?)),
            })
        })
        .await
    }

    async fn list_stack_instances(
        &self,
        request: Request<ListStackInstancesRequest>,
    ) -> Reply<ListStackInstancesResponse> {
        let request = request.into_inner();
        reply(async {
            let set = decode::set(request.scope, &request.stack_set)?;
            let filter = InstanceFilter {
                account: decode::optional("account", &request.account)?,
                region: decode::optional("region", &request.region)?,
                status: Wire::from_wire("status", request.status)?,
                detail: Wire::from_wire("detailed_status", request.detailed_status)?,
                last_operation: None,
            };
            let last_operation = decode::optional("last_operation_id", &request.last_operation_id)?;
            let cursor = token::decode("page_token", &request.page_token)?;
            let page = self
                .0
                .list_instances(&set, (filter, last_operation), cursor, decode::page_size(request.page_size))
                .await?;
            Ok(ListStackInstancesResponse {
                instances: page.items.into_iter().map(encode::instance).collect(),
                next_page_token: token::encode(page.next),
            })
        })
        .await
    }

    async fn describe_operation(&self, request: Request<DescribeOperationRequest>) -> Reply<DescribeOperationResponse> {
        let request = request.into_inner();
        reply(async {
            let (set, id) = (
                decode::set(request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            Ok(DescribeOperationResponse {
                operation: Some(encode::operation(self.0.describe_operation(&set, id.as_ref()).await?)),
            })
        })
        .await
    }

    async fn list_operations(&self, request: Request<ListOperationsRequest>) -> Reply<ListOperationsResponse> {
        let request = request.into_inner();
        reply(async {
            let (set, cursor) =
                (decode::set(request.scope, &request.stack_set)?, token::decode("page_token", &request.page_token)?);
            let page = self.0.list_operations(&set, cursor, decode::page_size(request.page_size)).await?;
            Ok(ListOperationsResponse {
                operations: page.items.into_iter().map(encode::operation).collect(),
                next_page_token: token::encode(page.next),
            })
        })
        .await
    }

    async fn list_operation_results(
        &self,
        request: Request<ListOperationResultsRequest>,
    ) -> Reply<ListOperationResultsResponse> {
        let request = request.into_inner();
        reply(async {
            let (set, id) = (
                decode::set(request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            let status = Wire::from_wire("status", request.status)?;
            let from = token::decode("page_token", &request.page_token)?.unwrap_or(0);
            let page =
                self.0.list_results(&set, id.as_ref(), status, from, decode::page_size(request.page_size)).await?;
            Ok(ListOperationResultsResponse {
                results: page.items.into_iter().map(encode::result).collect(),
                next_page_token: token::encode(page.next),
            })
        })
        .await
    }

    async fn stop_operation(&self, request: Request<StopOperationRequest>) -> Reply<StopOperationResponse> {
        let request = request.into_inner();
        reply(async {
            let (set, id) = (
                decode::set(request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            Ok(StopOperationResponse { operation: Some(encode::operation(self.0.stop_operation(set, id).await?)) })
        })
        .await
    }

    type WatchOperationStream = BoxStream<'static, std::result::Result<WatchOperationResponse, Status>>;

    async fn watch_operation(&self, request: Request<WatchOperationRequest>) -> Reply<Self::WatchOperationStream> {
        let request = request.into_inner();
        reply(async {
            let (set, id) = (
                decode::set(request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            let cursor = token::decode("resume_token", &request.resume_token)?;
            let progress =
                self.0.watch(&set, id.as_ref(), cursor, request.failures_only.then_some(ResultStatus::Failed)).await?;
            let message = |Progress { operation, results, cursor }| WatchOperationResponse {
                operation: Some(encode::operation(operation)),
                results: results.into_iter().map(encode::result).collect(),
                resume_token: token::encode(Some(cursor)),
            };
            Ok(progress.map_ok(message).map_err(Status::from).boxed())
        })
        .await
    }
}
