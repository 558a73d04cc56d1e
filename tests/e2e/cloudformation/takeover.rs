//! Taking a set over from AWS StackSets.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::cloud::{Cloud, stack_id};
use crate::support::scripted::{Call, Reply};
use crate::support::{account, digits};

const TEMPLATE: &str =
    "Parameters: {Secret: {Type: String, NoEcho: true}}\nResources: {Queue: {Type: 'AWS::SQS::Queue'}}";

/// A set whose instance in account 4 is outdated. Its first release breaks off.
fn aws_set(instances: Arc<Mutex<BTreeSet<String>>>) -> impl FnMut(&Call) -> Option<Reply> {
    let mut has_failed = false;
    move |call| {
        let mut instances = instances.lock().unwrap();
        let summary = |id: &String| {
            let status = if *id == account(4) { "OUTDATED" } else { "CURRENT" };
            format!(
                "<member><Account>{id}</Account><Region>us-east-1</Region><StackId>{}</StackId><Status>{status}</Status></member>",
                stack_id(id)
            )
        };
        Some(Reply::Xml(match call.action.as_str() {
            "DescribeStackSet" => format!(
                "<StackSet><StackSetId>old:1</StackSetId><TemplateBody>{TEMPLATE}</TemplateBody><ExecutionRoleName>Theirs</ExecutionRoleName>
                 <Parameters><member><ParameterKey>Secret</ParameterKey><ParameterValue>****</ParameterValue></member></Parameters></StackSet>"
            ),
            "ListStackInstances" => format!("<Summaries>{}</Summaries>", instances.iter().map(summary).collect::<String>()),
            "ListStackSetOperations" | "DescribeStackInstance" => String::new(),
            "GetTemplate" => format!("<TemplateBody>{TEMPLATE}</TemplateBody>"),
            "AssumeRole" if call.field("RoleArn").ends_with("3:role/Theirs") => return Some(Reply::Error(400, "ValidationError", "no role".into())),
            "DeleteStackInstances" if !std::mem::replace(&mut has_failed, true) => return Some(Reply::Error(409, "OperationInProgressException", "busy".into())),
            "DeleteStackInstances" => {
                assert_eq!(call.field("RetainStacks"), "true");
                instances.retain(|id| !call.fields.values().any(|value| value == id));
                "<OperationId>1</OperationId>".into()
            }
            "DescribeStackSetOperation" => "<StackSetOperation><Status>SUCCEEDED</Status></StackSetOperation>".into(),
            _ => return None,
        }))
    }
}

#[tokio::test]
async fn only_stacks_that_were_imported_are_released_and_an_interrupted_run_can_be_repeated() {
    let cloud = Cloud::start().await;
    let in_aws = Arc::new(Mutex::new((1..=4).map(account).collect::<BTreeSet<_>>()));
    (1..=4).for_each(|number| cloud.state().stacks.entry(account(number)).or_default().script("CREATE_COMPLETE"));
    cloud.hook(aws_set(in_aws.clone()));
    let cluster = &cloud.cluster;

    cluster.ok("set import --from-aws old").await.says("3 of 4 stacks").says("outdated").says("-P Secret=VALUE");
    cluster.run("set import --from-aws old --execute").await.exits(2).says("-P Secret=VALUE");
    cluster.run(&format!("set import --from-aws old --execute -P Secret=x --accounts {}", account(5))).await.exits(2);
    cluster.run("set show old").await.exits(2);

    let execute = "set import --from-aws old --execute -P Secret=hunter2";
    cluster.run(&format!("{execute} --accounts {}", account(1))).await.exits(1).says("OperationInProgressException");
    cluster.ok(&format!("{execute} --accounts {}", account(1))).await;
    cluster.run(execute).await.exits(3).says("Took over 1 of 3");
    assert_eq!(*in_aws.lock().unwrap(), [account(3), account(4)].into());
    assert_eq!(digits(&cluster.json("instances list old --status current").await), "12");
    assert_eq!(cloud.actions(), "");
}
