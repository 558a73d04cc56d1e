//! `StackSetService`.

use futures::TryStreamExt;
use stackfleet_domain::{Change, InstanceFilter, Refusal, ResultStatus, parse_stack_list};
use stackfleet_proto::v1::stack_set_service_server::StackSetService;
use stackfleet_proto::v1::*;
use tonic::Request;

use super::enums::Wire;
use super::{Grpc, Origin, Replies, Reply, decode, encode, open, reply};
use crate::api::token;
use crate::catalog::Upload;
use crate::error::Result;
use crate::service::{NewSet, Progress, SetRef, Submission, Submitted};

fn submission(set: SetRef, change: Change, options: Option<OperationOptions>, origin: &Origin) -> Result<Submission> {
    let options = options.unwrap_or_default();
    let preferences = decode::preferences(options.preferences.unwrap_or_default())?;
    let plain = Submission::new(
        set,
        stackfleet_domain::Request { change, preferences, disable_rollback: options.disable_rollback },
    );
    let id = decode::optional("operation_id", &options.operation_id)?.unwrap_or(plain.id);
    Ok(Submission { id, refuse_if_busy: options.refuse_if_busy, traceparent: origin.traceparent.clone(), ..plain })
}

impl Grpc {
    async fn submit(&self, submission: Submission) -> Result<(Option<Operation>, Vec<String>)> {
        let Submitted { mut operations, notices } = self.0.submit(submission).await?;
        Ok((operations.pop().map(encode::operation), notices))
    }
}

#[tonic::async_trait]
impl StackSetService for Grpc {
    async fn create_stack_set(&self, request: Request<CreateStackSetRequest>) -> Reply<CreateStackSetResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (patch, upload, files) = decode::spec(&self.0, request.spec).await?;
            let notices = upload.iter().flat_map(Upload::notices).collect();
            let new = NewSet {
                caller: decode::caller(&origin, request.scope)?,
                name: decode::required("name", &request.name)?,
                driver: decode::driver(&request.driver)?,
                token: decode::optional("request_token", &request.request_token)?,
                stack: decode::optional("stack_id", &request.stack_id)?,
                patch,
                upload,
                files,
                traceparent: origin.traceparent,
            };
            let (set, operation) = self.0.create_set(new).await?;
            Ok(CreateStackSetResponse {
                stack_set: Some(encode::set(set)),
                notices,
                operation: operation.map(encode::operation),
            })
        })
        .await
    }

    async fn update_stack_set(&self, request: Request<UpdateStackSetRequest>) -> Reply<UpdateStackSetResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (patch, upload, files) = decode::spec(&self.0, request.spec).await?;
            let targets = match request.targets {
                Some(_) if patch.auto_deployment.is_some() => {
                    Err(Refusal::invalid("auto_deployment", "it cannot be given together with targets"))?
                }
                Some(targets) => Some(decode::targets(&self.0, Some(targets)).await?),
                None => None,
            };
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let submission = submission(set, Change::UpdateSet { patch, targets }, request.options, &origin)?;
            let (operation, notices) = self
                .submit(Submission { driver: decode::driver(&request.driver)?, upload, files, ..submission })
                .await?;
            Ok(UpdateStackSetResponse { operation, notices })
        })
        .await
    }

    async fn apply_stack_set(&self, request: Request<ApplyStackSetRequest>) -> Reply<ApplyStackSetResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (patch, upload, files) = decode::spec(&self.0, request.spec).await?;
            let set = SetRef {
                caller: decode::caller(&origin, request.scope)?,
                name: decode::required("name", &request.name)?,
                uuid: None,
            };
            let submission =
                submission(set, Change::apply(patch, decode::rules(request.targets)?), request.options, &origin)?;
            let submission = Submission {
                driver: decode::driver(&request.driver)?,
                upload,
                files,
                prune: request.prune,
                ..submission
            };
            let Submitted { operations, notices } = self.0.submit(submission).await?;
            Ok(ApplyStackSetResponse { operations: operations.into_iter().map(encode::operation).collect(), notices })
        })
        .await
    }

    async fn detect_drift(&self, request: Request<DetectDriftRequest>) -> Reply<DetectDriftResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let (operation, notices) =
                self.submit(submission(set, Change::DetectDrift, request.options, &origin)?).await?;
            Ok(DetectDriftResponse { operation, notices })
        })
        .await
    }

    async fn import_stacks(&self, request: Request<ImportStacksRequest>) -> Reply<ImportStacksResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let stacks =
                decode::listed(&self.0, "stack_ids", (&request.stack_ids, &request.stack_ids_url), parse_stack_list)
                    .await?;
            let change = Change::Import { stacks, units: decode::each("ous", &request.ous)?, defines_set: false };
            let (operation, notices) = self.submit(submission(set, change, request.options, &origin)?).await?;
            Ok(ImportStacksResponse { operation, notices })
        })
        .await
    }

    async fn describe_stack_set(&self, request: Request<DescribeStackSetRequest>) -> Reply<DescribeStackSetResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (set, template_body) =
                self.0.describe_set(&decode::set(&origin, request.scope, &request.stack_set)?).await?;
            Ok(DescribeStackSetResponse { stack_set: Some(encode::set(set)), template_body })
        })
        .await
    }

    async fn list_stack_sets(&self, request: Request<ListStackSetsRequest>) -> Reply<ListStackSetsResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (caller, status) =
                (decode::caller(&origin, request.scope)?, Wire::from_wire("status", request.status)?);
            let cursor = token::decode("page_token", &request.page_token)?;
            let page = self.0.list_sets(&caller, status, cursor, decode::page_size(request.page_size)).await?;
            Ok(ListStackSetsResponse {
                stack_sets: page.items.into_iter().map(encode::set).collect(),
                next_page_token: token::encode(page.next),
            })
        })
        .await
    }

    async fn delete_stack_set(&self, request: Request<DeleteStackSetRequest>) -> Reply<DeleteStackSetResponse> {
        let (request, origin) = open(request);
        reply(async {
            Ok(DeleteStackSetResponse {
                existed: self.0.delete_set(decode::set(&origin, request.scope, &request.stack_set)?).await?,
            })
        })
        .await
    }

    async fn create_stack_instances(
        &self,
        request: Request<CreateStackInstancesRequest>,
    ) -> Reply<CreateStackInstancesResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let change = Change::CreateInstances {
                targets: decode::targets(&self.0, request.targets).await?,
                overrides: decode::changes("overrides", request.overrides)?,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, &origin)?).await?;
            Ok(CreateStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn update_stack_instances(
        &self,
        request: Request<UpdateStackInstancesRequest>,
    ) -> Reply<UpdateStackInstancesResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let change = Change::UpdateInstances {
                targets: decode::targets(&self.0, request.targets).await?,
                overrides: decode::changes("overrides", request.overrides)?,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, &origin)?).await?;
            Ok(UpdateStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn delete_stack_instances(
        &self,
        request: Request<DeleteStackInstancesRequest>,
    ) -> Reply<DeleteStackInstancesResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let change = Change::DeleteInstances {
                targets: decode::targets(&self.0, request.targets).await?,
                retain_stacks: request.retain_stacks,
            };
            let (operation, notices) = self.submit(submission(set, change, request.options, &origin)?).await?;
            Ok(DeleteStackInstancesResponse { operation, notices })
        })
        .await
    }

    async fn describe_stack_instance(
        &self,
        request: Request<DescribeStackInstanceRequest>,
    ) -> Reply<DescribeStackInstanceResponse> {
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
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
        let (request, origin) = open(request);
        reply(async {
            let set = decode::set(&origin, request.scope, &request.stack_set)?;
            let filter = InstanceFilter {
                account: decode::optional("account", &request.account)?,
                region: decode::optional("region", &request.region)?,
                status: Wire::from_wire("status", request.status)?,
                detail: Wire::from_wire("detailed_status", request.detailed_status)?,
                drift: Wire::from_wire("drift_status", request.drift_status)?,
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
        let (request, origin) = open(request);
        reply(async {
            let (set, id) = (
                decode::set(&origin, request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            Ok(DescribeOperationResponse {
                operation: Some(encode::operation(self.0.describe_operation(&set, id.as_ref()).await?)),
            })
        })
        .await
    }

    async fn list_operations(&self, request: Request<ListOperationsRequest>) -> Reply<ListOperationsResponse> {
        let (request, origin) = open(request);
        reply(async {
            let (cursor, size) =
                (token::decode("page_token", &request.page_token)?, decode::page_size(request.page_size));
            let set = decode::set(&origin, request.scope.clone(), &request.stack_set);
            let page = if request.unfinished_only {
                let set = (!request.stack_set.is_empty()).then_some(set).transpose()?;
                self.0.list_unfinished(&decode::caller(&origin, request.scope)?, set.as_ref(), cursor, size).await?
            } else {
                self.0.list_operations(&set?, cursor, size).await?
            };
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
        let (request, origin) = open(request);
        reply(async {
            let (set, id) = (
                decode::set(&origin, request.scope, &request.stack_set)?,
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
        let (request, origin) = open(request);
        reply(async {
            let (set, id) = (
                decode::set(&origin, request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            Ok(StopOperationResponse { operation: Some(encode::operation(self.0.stop_operation(set, id).await?)) })
        })
        .await
    }

    type WatchOperationStream = Replies<WatchOperationResponse>;

    async fn watch_operation(&self, request: Request<WatchOperationRequest>) -> Reply<Self::WatchOperationStream> {
        let (request, origin) = open(request);
        reply(async {
            let (set, id) = (
                decode::set(&origin, request.scope, &request.stack_set)?,
                decode::optional("operation_id", &request.operation_id)?,
            );
            let cursor = token::decode("resume_token", &request.resume_token)?;
            let progress = self
                .0
                .watch(
                    &set,
                    id.as_ref(),
                    cursor,
                    request.failures_only.then_some(ResultStatus::Failed),
                    request.include_events,
                )
                .await?;
            let message = |Progress { operation, results, events, cursor }| WatchOperationResponse {
                operation: Some(encode::operation(operation)),
                results: results.into_iter().map(encode::result).collect(),
                events: events.into_iter().map(encode::event).collect(),
                resume_token: token::encode(Some(cursor)),
            };
            Ok(self.replies(&origin, progress.map_ok(message)))
        })
        .await
    }
}
