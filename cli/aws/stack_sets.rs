//! A set that AWS StackSets manages: reads it, and has it let go of stacks.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{
    self, AccountFilterType, CallAs, DeploymentTargets, StackSetOperationStatus as Status,
};
use futures::{StreamExt, TryStreamExt};

use super::CALLS_AT_ONCE;
use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct AwsSet {
    client: Client,
    call_as: CallAs,
    name: String,
    pub described: types::StackSet,
}

pub struct AwsInstance {
    pub account: String,
    pub region: String,
    /// Empty in a self-managed set.
    pub unit: String,
    pub stack_id: Option<String>,
    pub is_current: bool,
    pub has_drifted: bool,
    /// Whether its account is outside its unit, which only the organization can tell.
    pub is_stray: bool,
    /// AWS masks the secret ones.
    pub overrides: BTreeMap<String, String>,
}

pub fn values(parameters: &[types::Parameter]) -> BTreeMap<String, String> {
    parameters.iter().filter_map(|one| Some((one.parameter_key.clone()?, one.parameter_value.clone()?))).collect()
}

fn is_unfinished(status: Option<&Status>) -> bool {
    matches!(status, Some(Status::Queued | Status::Running | Status::Stopping))
}

impl AwsSet {
    pub async fn read(client: Client, name: &str, is_delegated: bool) -> Result<Self> {
        let call_as = if is_delegated { CallAs::DelegatedAdmin } else { CallAs::SelfValue };
        let described =
            client.describe_stack_set().stack_set_name(name).call_as(call_as.clone()).send().await?.stack_set;
        let described = described.ok_or_else(|| Error::failed("AWS did not describe the stack set"))?;
        Ok(Self { client, call_as, name: name.to_owned(), described })
    }

    pub async fn is_busy(&self) -> Result<bool> {
        let latest = self
            .client
            .list_stack_set_operations()
            .stack_set_name(&self.name)
            .call_as(self.call_as.clone())
            .send()
            .await?;
        Ok(latest.summaries().iter().any(|operation| is_unfinished(operation.status())))
    }

    /// Those in `accounts`, or all if that is empty, and how many others there are.
    pub async fn instances(&self, accounts: &[String]) -> Result<(Vec<AwsInstance>, usize)> {
        let listing = self.client.list_stack_instances().stack_set_name(&self.name).call_as(self.call_as.clone());
        let all = listing.into_paginator().items().send().try_collect().await?;
        let (chosen, others): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|one| accounts.is_empty() || one.account.as_ref().is_some_and(|id| accounts.contains(id)));
        let described =
            futures::stream::iter(chosen).map(|summary| self.with_overrides(summary)).buffered(CALLS_AT_ONCE);
        Ok((described.try_collect().await?, others.len()))
    }

    async fn with_overrides(&self, summary: types::StackInstanceSummary) -> Result<AwsInstance> {
        let (account, region) = (summary.account.unwrap_or_default(), summary.region.unwrap_or_default());
        let call = self.client.describe_stack_instance().stack_set_name(&self.name).call_as(self.call_as.clone());
        let described =
            call.stack_instance_account(&account).stack_instance_region(&region).send().await?.stack_instance;
        Ok(AwsInstance {
            account,
            region,
            unit: summary.organizational_unit_id.unwrap_or_default(),
            stack_id: summary.stack_id.filter(|id| !id.is_empty()),
            is_current: summary.status == Some(types::StackInstanceStatus::Current),
            is_stray: false,
            has_drifted: summary.drift_status == Some(types::StackDriftStatus::Drifted),
            overrides: described.map(|instance| values(instance.parameter_overrides())).unwrap_or_default(),
        })
    }

    /// Deletes the instances in AWS, and retains their stacks.
    pub async fn release(&self, unit: &str, accounts: Vec<String>, regions: Vec<String>) -> Result<()> {
        let preferences = types::StackSetOperationPreferences::builder()
            .max_concurrent_percentage(100)
            .failure_tolerance_percentage(100)
            .build();
        let call = self.client.delete_stack_instances().stack_set_name(&self.name).call_as(self.call_as.clone());
        let call = call.retain_stacks(true).set_regions(Some(regions)).operation_preferences(preferences);
        let call = if unit.is_empty() {
            call.set_accounts(Some(accounts))
        } else {
            let targets = DeploymentTargets::builder().organizational_unit_ids(unit).set_accounts(Some(accounts));
            call.deployment_targets(targets.account_filter_type(AccountFilterType::Intersection).build())
        };
        let id = call.send().await?.operation_id.unwrap_or_default();
        loop {
            let call =
                self.client.describe_stack_set_operation().stack_set_name(&self.name).call_as(self.call_as.clone());
            let operation = call.operation_id(&id).send().await?.stack_set_operation;
            let failures = operation
                .as_ref()
                .and_then(|operation| operation.status_details()?.failed_stack_instances_count)
                .unwrap_or(0);
            match operation.and_then(|operation| operation.status) {
                status if is_unfinished(status.as_ref()) => tokio::time::sleep(POLL_INTERVAL).await,
                Some(Status::Succeeded) if failures == 0 => return Ok(()),
                _ => {
                    return Err(Error::failed(format!(
                        "AWS's operation {id} did not release every stack; look at it there, and run this again"
                    )));
                }
            }
        }
    }
}
