//! Previews and rollbacks, where a real CloudFormation has more to say than the local driver.

use std::sync::{Arc, Mutex};

use super::cloud::{Cloud, TARGET};
use crate::support::column;
use crate::support::scripted::Reply;

#[tokio::test]
async fn a_rollback_frees_a_stack_whose_own_rollback_is_stuck() {
    let cloud = Cloud::start().await;
    cloud.cluster.ok(&format!("instances create {TARGET}")).await;
    let reactions = [
        "UPDATE_IN_PROGRESS !UPDATE_ROLLBACK_IN_PROGRESS UPDATE_ROLLBACK_FAILED",
        "UPDATE_ROLLBACK_IN_PROGRESS UPDATE_ROLLBACK_COMPLETE",
        "ValidationError: No updates are to be performed.",
    ];
    cloud.state().reactions.extend(reactions.map(str::to_owned));
    cloud.cluster.run("set update app -P Value=bad").await.exits(1);
    cloud.cluster.ok("instances list app --revision 1").await.says("UPDATE_ROLLBACK_FAILED");

    cloud.cluster.ok("set rollback app").await;
    assert_eq!(cloud.actions(), "CreateStack UpdateStack ContinueUpdateRollback UpdateStack");
    assert_eq!(column(&cloud.cluster.json("instances list app").await, "status"), "CURRENT");
}

#[tokio::test]
async fn a_deep_plan_reads_a_change_set_and_deletes_it() {
    let cloud = Cloud::start().await;
    cloud.cluster.ok(&format!("instances create {TARGET}")).await;
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    cloud.hook(move |call| {
        call.action.strip_suffix("ChangeSet")?;
        seen.lock().unwrap().push(call.action.clone());
        let change = |name, replacement| {
            format!(
                "<Status>CREATE_COMPLETE</Status><Changes><member><ResourceChange><Action>Modify</Action>
                <LogicalResourceId>{name}</LogicalResourceId><Replacement>{replacement}</Replacement></ResourceChange></member></Changes>"
            )
        };
        Some(Reply::Xml(match (seen.lock().unwrap().len(), call.field("NextToken")) {
            (2, _) => "<Status>CREATE_PENDING</Status>".to_owned(),
            (_, "") => change("Queue", "False") + "<NextToken>more</NextToken>",
            _ => change("Thing", "True"),
        }))
    });
    let plan = cloud.cluster.json("set update app -P Value=new --dry-run --deep").await;
    let resources = &plan["plans"][0]["groups"][0]["changes"]["resources"];
    assert_eq!(
        (column(resources, "logical_id"), column(resources, "effect")),
        ("Thing Queue".into(), "REPLACE MODIFY".into())
    );
    assert_eq!(calls.lock().unwrap().join(" ").replace("ChangeSet", ""), "Create Describe Describe Describe Delete");
    assert_eq!(cloud.actions(), "CreateStack");
    assert_eq!(cloud.cluster.json("set show app").await["revision"], 1);
}
