//! What instances and operations say of themselves is true.

use rustix::process::Signal;
use stackfleet_proto::v1::Wait;

use crate::support::{Cluster, Database, Desk, TEMPLATE, account, accounts, column, eventually, on_both_databases};

on_both_databases!(a_half_deployed_stack_is_not_current, a_failed_update_does_not_make_its_inputs_deployed);

async fn a_half_deployed_stack_is_not_current(database: Database) {
    let (cluster, worker) = Cluster::with_organization(database).await;
    let slow =
        "  Slow: {Type: Stackfleet::Test::Resource, DependsOn: Thing, Properties: {DelayMs: !Ref Wait}}\nOutputs:";
    cluster.write(
        "template.yaml",
        TEMPLATE.replace("Outputs:", slow).replace("Resources:", "  Wait: {Type: Number}\nResources:"),
    );
    cluster.manifest(
        "app",
        &format!("parameters: {{Value: good, Wait: 0}}\ntargets: [{{accounts: [{}], regions: [a]}}]", account(1)),
    );
    cluster.ok("apply app.yaml").await;
    cluster.edit("app.yaml", "good, Wait: 0", "bad, Wait: 600000");
    cluster.ok("apply app.yaml --detach").await;
    eventually("one resource has changed", async || cluster.values([1]) == "bad").await;
    worker.signal(Signal::KILL);
    cluster.ok(&format!("org suspend {}", account(1))).await;
    let _worker = cluster.worker("next").await;
    cluster.ok("operation watch app").await.says("1 skipped");
    cluster.ok(&format!("org activate {}", account(1))).await;

    cluster.ok("set rollback app").await.says("1 instance");
    assert_eq!(
        (cluster.values([1]), column(&cluster.json("instances list app").await, "status")),
        ("good".into(), "CURRENT".into())
    );
}

async fn a_failed_update_does_not_make_its_inputs_deployed(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    let targets = format!("targets: [{{accounts: [{}], regions: [a]}}]", account(1));
    cluster.manifest("net", &format!("parameters: {{Value: one}}\n{targets}"));
    cluster.manifest("app", &format!("parameters: {{Value: {{output: net.Value}}, Requires: ready}}\n{targets}"));
    cluster.write(cluster.place(1, "a").join("ready"), "");
    cluster.ok("apply net.yaml app.yaml").await;
    std::fs::remove_file(cluster.place(1, "a").join("ready")).unwrap();
    cluster.edit("net.yaml", "one", "two");
    cluster.run("apply net.yaml app.yaml").await.exits(1);

    assert_eq!(cluster.json("set drift app").await["operations"][0]["drift"]["status"], "IN_SYNC");
    cluster.ok("plan app.yaml").await.says("one/default → two/default");
}

#[tokio::test]
async fn a_check_is_no_deployment_and_a_deployment_ends_the_drift_that_was_found() {
    let desk = Desk::new();
    desk.ok("set create app --template template.yaml --driver local").await;
    desk.ok(&format!("instances create app --accounts {} --regions a --operation-id first", accounts(1..=2))).await;
    desk.run("set update app --existing -P Fail=true --operation-id second").await.exits(1);
    desk.ok("set rollback app --operation-id back").await;
    desk.ok("set drift app --fail-on drift").await;
    std::fs::remove_file(desk.resources().into_keys().next_back().unwrap()).unwrap();
    desk.run("set drift app --operation-id check --fail-on drift").await.exits(4);
    let listed = desk.json("instances list app").await;
    assert_eq!(column(&listed, "last_operation_id"), "check check");
    assert_eq!(column(&listed, "last_deployment_operation_id"), "back first");
    assert_eq!(column(&listed, "drift_status"), "IN_SYNC DRIFTED");

    desk.ok(&format!("instances update app --accounts {} --regions a", account(2))).await;
    assert_eq!(column(&desk.json("instances list app").await, "drift_status"), "IN_SYNC NOT_CHECKED");
}

#[tokio::test]
async fn an_operation_that_is_ending_or_queued_says_so() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let rule = |number, value| format!("{{accounts: [{}], regions: [a], parameters: {{{value}}}}}", account(number));
    let preferences = "preferences: {max_concurrent: 7, concurrency_mode: soft}";
    cluster.manifest(
        "app",
        &format!("targets: [{}, {}]\n{preferences}", rule(1, "Fail: true"), rule(2, "DelayMs: 600000")),
    );
    cluster.ok("apply app.yaml --detach").await;
    let ending = cluster.until("app", |operation| operation.waiting_for() == Wait::Ending).await;
    assert!(ending.status_reason.contains("tolerance"), "{ending:?}");
    assert_eq!(cluster.json("operation show app").await["status"], "RUNNING");
    cluster.run("operation pause app").await.exits(2).says("it is ending, because");

    cluster.ok(&format!("instances delete app --accounts {} --regions a --detach", account(1))).await;
    let queued = cluster.json("operation show app").await;
    assert_eq!((&queued["status"], &queued["preferences"]["max_concurrent_count"]), (&"QUEUED".into(), &7.into()));
    assert_eq!(queued["intent"], format!("delete the instances in account {} (a) and their stacks", account(1)));
}

#[tokio::test]
async fn an_operation_in_which_nothing_succeeded_does_not_say_that_it_did() {
    let desk = Desk::new();
    desk.ok("set create app --template template.yaml --driver local -P Fail=true").await;
    let create = format!("instances create app --accounts {} --regions a --failure-tolerance 1", account(1));
    desk.run(&create).await.exits(3).says("ENDED WITH NO SUCCESS").hides("create succeeded").hides("create SUCCEEDED");
}

#[tokio::test]
async fn idle_slots_are_not_blamed_after_an_approval() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    cluster.manifest(
        "app",
        &format!("targets: [{{accounts: [{}], regions: [a]}}]\nwaves: [{{name: all, approval: true}}]", account(1)),
    );
    cluster.hold("app", "apply app.yaml").await;
    assert_eq!(cluster.json("operation approve app").await["waiting_reason"], "");
}

#[tokio::test]
async fn an_empty_wave_does_not_bake_however_long_listing_takes() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let waves =
        format!("[{{name: canary, accounts: [{}], bake: 1h}}, {{name: dev, size: 1, bake: 1ms}}]", account(5_000));
    let targets = format!("[{{accounts: [{}], regions: [a, b, c]}}]", accounts(1..=1_000));
    let pace = "preferences: {max_concurrent: 100%, concurrency_mode: soft}";
    cluster.manifest("app", &format!("driver: noop\ntargets: {targets}\nwaves: {waves}\n{pace}"));
    let ended = &cluster.json("apply app.yaml").await["operations"][0];
    assert_eq!((&ended["counts"]["succeeded"], ended["waves"][0]["bake_end_time"].is_null()), (&3_000.into(), true));
}

#[tokio::test]
async fn an_imported_value_that_a_rule_gives_is_not_pinned() {
    // The first import comes before the set has the rule, and the second after it.
    for has_rule in [false, true] {
        let desk = Desk::new();
        desk.ok("set create old --template template.yaml --driver local -P Value=prod").await;
        desk.ok(&format!("instances create old --accounts {} --regions a", account(1))).await;
        let stack = column(&desk.json("instances list old").await, "stack_id");
        desk.ok(&format!("instances delete old --accounts {} --regions a --retain", account(1))).await;
        let targets = format!("targets: [{{accounts: [{}], regions: [a], parameters: {{Value: prod}}}}]", account(1));
        desk.manifest("app", &format!("driver: local\n{targets}"));
        if has_rule {
            desk.ok("apply app.yaml").await;
            desk.ok(&format!("instances delete app --accounts {} --regions a", account(1))).await;
        } else {
            desk.ok("set create app --template template.yaml --driver local").await;
        }
        desk.ok(&format!("set import app --stack-ids {stack}")).await;
        desk.ok("apply app.yaml").await;
        desk.edit("app.yaml", "prod", "later");
        desk.ok("apply app.yaml").await.hides("overrides");
        assert_eq!(desk.values([1]), "later");
    }
}

#[tokio::test]
async fn a_check_for_drift_goes_on_past_an_instance_that_was_never_deployed() {
    let desk = Desk::new();
    desk.ok("set create app --template template.yaml --driver local").await;
    desk.run(&format!("instances create app --accounts {} --regions a -P Fail=true", account(1))).await.exits(1);
    desk.ok(&format!("instances create app --accounts {} --regions a", accounts(2..=3))).await;
    let check = &desk.run("set drift app --output json").await.exits(3).json()["operations"][0]["drift"];
    assert_eq!((&check["in_sync"], &check["failed"]), (&2.into(), &1.into()));
}

#[tokio::test]
async fn a_delete_can_be_retried_after_another_change_and_a_check() {
    let desk = Desk::new();
    desk.ok("set create app --template template.yaml --driver local").await;
    desk.ok(&format!("instances create app --accounts {} --regions a -P FailOnDelete=true", account(1))).await;
    desk.ok(&format!("instances create app --accounts {} --regions a", account(2))).await;
    desk.run(&format!("instances delete app --accounts {} --regions a --operation-id gone", accounts(1..=2)))
        .await
        .exits(1);
    desk.ok(&format!("instances create app --accounts {} --regions a", account(3))).await;
    desk.run("set drift app --failure-tolerance 9").await;
    let retried = desk.run("operation retry app gone --failure-tolerance 1 --output json").await.exits(3).json();
    assert_eq!((&retried["operations"][0]["counts"]["total"], desk.values(2..=3)), (&2.into(), "- default".into()));
}

#[tokio::test]
async fn a_set_that_cannot_be_deleted_names_retain() {
    let desk = Desk::new();
    desk.ok("set create app --template template.yaml --driver noop").await;
    desk.ok(&format!("instances create app --accounts {} --regions a", account(1))).await;
    desk.run("set delete app").await.exits(2).says("with --retain where the account is suspended or closed");
}
