//! Sets that follow the organization.

use serde_json::{Value as Json, json};

use crate::support::{Cluster, Database, account, column, digits, on_both_databases};

on_both_databases!(
    a_manifests_rules_reach_accounts_that_join_move_and_leave,
    a_set_deployed_to_units_remembers_only_units_and_regions,
    dependencies_go_first_and_leave_last_and_deletes_come_before_creates,
    an_exodus_needs_confirmation,
    what_waits_in_the_queue_deletes_no_stack_that_is_to_be_kept,
    a_suspended_accounts_override_and_a_failed_moves_create_are_not_lost,
);

const MANIFEST: &str = "
name: app
template: template.yaml
targets:
  - {ous: [r-root], exclude: [000000000002, 000000000003], regions: [a]}
  - {ous: [ou-y], regions: [a], parameters: {Value: y}}
  - {ous: [r-root], tags: {tier: web}, regions: [b]}
";

async fn a_manifests_rules_reach_accounts_that_join_move_and_leave(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    let touched = async || digits(&cluster.json("operation results app").await);
    cluster.write("m.yaml", MANIFEST);
    cluster.ok(&format!("org suspend {}", account(6))).await;
    cluster.ok("apply m.yaml").await.says("5 instances, and 1 skipped");
    cluster.ok("apply m.yaml").await.says("unchanged");

    cluster.edit("m.yaml", "000000000002, ", "");
    cluster.ok("apply m.yaml").await;
    assert_eq!(touched().await, "2");

    cluster.ok(&format!("org add {} --parent ou-y --tag tier=web", account(7))).await.says("automatic create");
    assert_eq!(touched().await, "77");
    let before = cluster.resource(7, "a", "Thing");
    assert_eq!(before["Properties"]["Value"], "y/default");

    cluster.ok(&format!("org move {} --parent ou-x", account(7))).await.says("automatic update");
    let after = cluster.resource(7, "a", "Thing");
    assert_eq!(
        (&after["Properties"]["Value"], &after["PhysicalId"]),
        (&json!("default/default"), &before["PhysicalId"])
    );
    assert_eq!(cluster.json(&format!("org move {} --parent ou-z", account(7))).await["operations"], json!([]));

    cluster.ok(&format!("org remove {}", account(7))).await;
    cluster.ok(&format!("org activate {}", account(6))).await;
    assert_eq!((cluster.resource(7, "a", "Thing"), touched().await), (Json::Null, "6".into()));

    cluster.edit("m.yaml", "exclude: [", "exclude: [000000000001, ");
    cluster.ok("apply m.yaml").await.says("2 instances outside the manifest's targets");
    assert!(cluster.resource(1, "a", "Thing").is_object());
    for _ in 0..2 {
        let pruned = cluster.json("apply m.yaml --prune --operation-id tidy").await;
        assert_eq!(column(&pruned["operations"], "id"), "tidy-prune");
    }
    assert_eq!(digits(&cluster.json("instances list app").await), "24564");

    cluster.edit("m.yaml", "{tier: web}, regions: [b]", "{tier: web}, regions: [c], parameters: {Fail: true}");
    cluster.run("apply m.yaml --prune").await.exits(1).says("nothing was deleted");
    assert!(cluster.resource(4, "b", "Thing").is_object());
}

async fn follower(cluster: &Cluster, name: &str, units: &str, flags: &str) {
    cluster
        .ok(&format!(
            "set create {name} --template template.yaml --permission-model service-managed --auto-deployment {flags}"
        ))
        .await;
    cluster.ok(&format!("instances create {name} --ous {units} --regions a")).await;
}

async fn a_set_deployed_to_units_remembers_only_units_and_regions(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    follower(&cluster, "app", &format!("ou-x,ou-y --filter intersection --accounts {} -P Other=own", account(1)), "")
        .await;
    cluster.ok("set update app -P Value=latest --ous ou-z --regions a").await;

    let joined = cluster.json(&format!("org add {} --parent ou-x", account(7))).await;
    assert_eq!(joined["operations"][0]["counts"]["total"], 1);
    assert_eq!(cluster.resource(7, "a", "Thing")["Properties"]["Value"], "latest/default");
    let moved = cluster.json(&format!("org move {} --parent ou-y", account(7))).await;
    assert_eq!(column(&moved["operations"], "action"), "DELETE CREATE");

    cluster.ok("set update app --auto-deployment --retain-on-removal").await;
    cluster.ok(&format!("org move {} --parent ou-z", account(7))).await;
    assert!(cluster.resource(7, "a", "Thing").is_object());
    cluster.ok("set update app --auto-deployment false").await;
    cluster.ok(&format!("org add {} --parent ou-x", account(8))).await;
    assert_eq!(digits(&cluster.json("instances list app").await), "1");
}

async fn dependencies_go_first_and_leave_last_and_deletes_come_before_creates(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    follower(&cluster, "top", "ou-z", "-P DelayMs=30").await;
    follower(&cluster, "base", "ou-z", "-P DelayMs=30").await;
    follower(&cluster, "other", "ou-x", "").await;
    cluster.ok("set update top --depends-on base").await;
    cluster.run("set update base --depends-on top").await.exits(2).says("cycle");
    // Delegated administrators see `top`, and must not find this one through it.
    cluster.ok("set create private --template template.yaml").await;
    cluster.ok(&format!("org access --register {}", account(6))).await;
    let as_delegate = format!("--as-account {} --call-as delegated-admin", account(6));
    cluster
        .run(&format!("set update top --depends-on private {as_delegate}"))
        .await
        .exits(2)
        .says("there is no stack set");

    for (unit, order) in [("ou-z", "other base top"), ("ou-x", "top base other")] {
        let operations = cluster.json(&format!("org move {} --parent {unit}", account(1))).await["operations"].take();
        assert_eq!(column(&operations, "stack_set"), order);
        let time = |index: usize, field| {
            operations[index][field]
                .as_str()
                .unwrap()
                .parse::<prost_types::Timestamp>()
                .map(|time| (time.seconds, time.nanos))
                .unwrap()
        };
        assert!(time(0, "end_time") <= time(1, "start_time") && time(1, "end_time") <= time(2, "start_time"));
    }

    cluster.ok("set update base -P Requires=key").await;
    cluster.write(cluster.place(5, "a").join("key"), "");
    cluster.edit("org.yaml", "000000000005, parent: ou-y", "000000000005, parent: ou-z");
    cluster.edit("org.yaml", "000000000006, parent: ou-y", "000000000006, parent: ou-z");
    cluster.run("org import org.yaml").await.exits(3).says("the stack set base had to go first");
    assert_eq!(column(&cluster.json("instances list top").await, "detailed_status"), "SUCCEEDED FAILED");
}

async fn an_exodus_needs_confirmation(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    follower(&cluster, "app", "r-root", "").await;
    cluster.write("cut.yaml", "management_account: 000000000009\nroot: r-root\naccounts:\n");
    cluster.run("org import cut.yaml").await.exits(2).says("6 stacks in 6 accounts").says("--yes");
    cluster.ok("org import org.yaml").await.says("unchanged");
    cluster.ok("org import cut.yaml --yes").await;
    assert!(cluster.resources().is_empty());
}

async fn what_waits_in_the_queue_deletes_no_stack_that_is_to_be_kept(database: Database) {
    let (cluster, worker) = Cluster::with_organization(database).await;
    follower(&cluster, "retains", "ou-x", "").await;
    follower(&cluster, "stops", "ou-x", "").await;
    cluster.write("m.yaml", "name: prunes\ntemplate: template.yaml\nauto_deployment: {retain_stacks_on_account_removal: true}\ntargets: [{ous: [ou-x], regions: [a]}]");
    cluster.ok("apply m.yaml").await;
    cluster.edit("m.yaml", "regions: [a]", "regions: [a], exclude: [000000000003], parameters: {Value: new}");

    drop(worker);
    for command in [
        "set update retains",
        "set update retains --auto-deployment --retain-on-removal",
        "set update stops",
        "set update stops --auto-deployment false",
        "apply m.yaml --prune",
        "org move 000000000001 --parent ou-z",
    ] {
        cluster.ok(&format!("{command} --detach")).await;
    }
    let _worker = cluster.worker("next").await;
    for (set, left) in [("retains", "23"), ("stops", "123"), ("prunes", "2")] {
        cluster.ok(&format!("operation watch {set}")).await;
        assert_eq!(digits(&cluster.json(&format!("instances list {set}")).await), left);
    }
    assert_eq!(cluster.resources().len(), 8);
}

async fn a_suspended_accounts_override_and_a_failed_moves_create_are_not_lost(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    follower(&cluster, "app", "ou-x,ou-y", "-P FailOnDelete=true").await;
    let one = account(1);
    cluster.ok(&format!("org suspend {one}")).await;
    cluster.ok(&format!("instances update app --accounts {one} --regions a -P Value=own")).await;
    cluster.ok(&format!("org activate {one}")).await;
    assert_eq!(cluster.resource(1, "a", "Thing")["Properties"]["Value"], "own/default");

    let moved = cluster.run(&format!("org move {one} --parent ou-y --output json")).await.exits(1).json();
    assert_eq!(column(&moved["operations"], "status"), "FAILED FAILED");
}
