//! What the local driver does to the disk.

use serde_json::Value as Json;

use crate::support::{Cluster, Database, Process, account};

const CHAIN: &str = "
Parameters:
  Version: {Type: String, Default: one}
  Requires: {Type: String, Default: ''}
  Secret: {Type: String, Default: swordfish, NoEcho: true}
Resources:
  Last:
    Type: Stackfleet::Test::Resource
    Properties: {Value: !Ref Middle, Requires: !Ref Requires}
  Middle:
    Type: Stackfleet::Test::Resource
    Properties: {Value: !Sub '${Version} after ${First}'}
  First: {Type: 'AWS::S3::Bucket', DeletionPolicy: Retain}
  Spare: {Type: 'AWS::SNS::Topic'}
Outputs:
  Leak: {Value: !Sub 'it is ${Secret}'}
";

/// A set `app` of the chain, a worker, and the flags that name its one target.
async fn chain(flags: &str) -> (Cluster, Process, String) {
    let cluster = Cluster::start(Database::Sqlite).await;
    cluster.write("chain.yaml", CHAIN);
    cluster.ok(&format!("set create app --template chain.yaml {flags}")).await;
    let worker = cluster.worker("worker").await;
    (cluster, worker, format!("app --accounts {} --regions a", account(1)))
}

#[tokio::test]
async fn a_failed_create_leaves_nothing_and_a_failed_update_leaves_what_was_there() {
    let (cluster, _worker, target) = chain("").await;
    cluster
        .run(&format!("instances create {target} -P Requires=key"))
        .await
        .exits(1)
        .says("ResourceLogicalId:Last")
        .says("the file key");
    assert_eq!(std::fs::read_dir(cluster.place(1, "a")).unwrap().count(), 0);

    cluster.ok(&format!("instances update {target} --clear-overrides")).await;
    let middle = cluster.resource(1, "a", "Middle");
    let first = cluster.resource(1, "a", "First");
    assert_eq!(middle["Properties"]["Value"], format!("one after {}", first["PhysicalId"].as_str().unwrap()));

    cluster.run("set update app -P Version=two -P Requires=key").await.exits(1);
    assert_eq!(cluster.resource(1, "a", "Middle"), middle);
}

#[tokio::test]
async fn with_rollback_disabled_a_failed_stack_stays_and_can_be_continued() {
    let (cluster, _worker, target) = chain("--disable-rollback -P Requires=key").await;
    cluster.run(&format!("instances create {target}")).await.exits(1);
    let healthy = cluster.resources();
    assert!(cluster.resource(1, "a", "Middle").is_object() && cluster.resource(1, "a", "Last").is_null());

    cluster.write(cluster.place(1, "a").join("key"), "");
    cluster.ok("set update app --existing").await;
    let after = cluster.resources();
    assert!(after.len() == 4 && healthy.iter().all(|(path, inode)| after[path] == *inode));
}

#[tokio::test]
async fn resources_that_leave_are_removed_unless_they_are_retained() {
    let (cluster, _worker, target) = chain("").await;
    cluster.ok(&format!("instances create {target}")).await;
    cluster.edit("chain.yaml", "  Spare: {Type: 'AWS::SNS::Topic'}\n", "");
    cluster.ok("set update app --template chain.yaml").await;
    assert_eq!((cluster.resources().len(), cluster.resource(1, "a", "Spare")), (3, Json::Null));

    cluster.ok(&format!("instances delete {target}")).await;
    assert_eq!(cluster.resources().len(), 1);
    assert_eq!(cluster.resource(1, "a", "First")["Type"], "AWS::S3::Bucket");
}

#[tokio::test]
async fn a_secret_is_scrubbed_from_outputs_and_reasons() {
    let (cluster, _worker, target) = chain("").await;
    cluster.ok(&format!("instances create {target}")).await;
    cluster.ok(&format!("instances show {target}")).await.says("Leak    ****").hides("swordfish");

    cluster.edit("chain.yaml", "Requires: !Ref Requires", "Requires: !Ref Secret");
    cluster
        .run("set update app --template chain.yaml -P Secret=marlin")
        .await
        .exits(1)
        .says("the file ****")
        .hides("marlin");
}

#[tokio::test]
async fn nothing_outside_the_root_is_read_or_written() {
    let (cluster, _worker, target) = chain("").await;
    cluster
        .run(&format!("instances create {target} -P Requires=../../../../chain.yaml"))
        .await
        .exits(1)
        .says("a plain file name");

    cluster.write("outside/marker", "");
    std::os::unix::fs::symlink(cluster.path("outside"), cluster.place(1, "b")).unwrap();
    cluster
        .run(&format!("instances create app --accounts {} --regions b", account(1)))
        .await
        .exits(1)
        .says("behind a link");
    assert_eq!(std::fs::read_dir(cluster.path("outside")).unwrap().count(), 1);
}
