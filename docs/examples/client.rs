//! Rolls a template out to two accounts in two regions, and follows the operation.

use std::env;

use stackfleet_proto::v1::stack_set_service_client::StackSetServiceClient;
use stackfleet_proto::v1::stack_set_spec::Template;
use stackfleet_proto::v1::{ApplyStackSetRequest, StackSetSpec, TargetRule, WatchOperationRequest};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Endpoint;

const TEMPLATE: &str = "Resources: {Alerts: {Type: AWS::SNS::Topic}}";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let channel = Endpoint::new(env::var("STACKFLEET_SERVER")?)?.connect().await?;
    let token: AsciiMetadataValue = format!("Bearer {}", env::var("STACKFLEET_TOKEN")?).parse()?;
    let mut client = StackSetServiceClient::with_interceptor(channel, |mut request: tonic::Request<()>| {
        request.metadata_mut().insert("authorization", token.clone());
        Ok(request)
    });

    let request = ApplyStackSetRequest {
        name: "alerts-from-rust".into(),
        spec: Some(StackSetSpec { template: Some(Template::TemplateBody(TEMPLATE.into())), ..Default::default() }),
        targets: vec![TargetRule {
            accounts: vec!["111111111111".into(), "222222222222".into()],
            regions: vec!["us-east-1".into(), "eu-west-1".into()],
            ..Default::default()
        }],
        ..Default::default()
    };
    for mut operation in client.apply_stack_set(request).await?.into_inner().operations {
        let (stack_set, operation_id) = (operation.stack_set.clone(), operation.id.clone());
        let mut watch =
            client.watch_operation(WatchOperationRequest { stack_set, operation_id, ..Default::default() }).await?;
        while let Some(progress) = watch.get_mut().message().await? {
            for result in progress.results {
                println!("{} {} {}", result.account, result.region, result.status().as_str_name());
            }
            operation = progress.operation.unwrap_or(operation);
        }
        println!("{}", operation.status().as_str_name());
    }
    Ok(())
}
