//! A release reaches a target only through its wave, and a rollback goes to the last good one.

use rustix::process::Signal;
use stackfleet_proto::v1::Wait;

use crate::support::{Cluster, Database, Process, account, accounts, column, eventually, on_both_databases};

on_both_databases!(
    a_rejected_release_reaches_production_by_no_route,
    an_account_that_joins_during_an_approval_is_served_at_once_and_not_left_behind,
    a_bare_rollback_never_goes_to_the_release_that_failed,
    a_rollback_skips_releases_that_were_never_good,
    a_rollback_restores_the_values_of_target_rules,
);

/// The set `app` holds `v1` in the accounts 1 to 6. Unit X goes first, and unit Y needs approval.
async fn with_waves(database: Database) -> (Cluster, Process) {
    let (cluster, worker) = Cluster::with_organization(database).await;
    cluster.manifest(
        "app",
        "parameters: {Value: v1}
targets: [{ous: [r-root], regions: [a]}]
waves: [{name: dev, ous: [ou-x]}, {name: prod, ous: [ou-y], approval: true}]",
    );
    cluster.ok("apply app.yaml --no-waves").await;
    (cluster, worker)
}

/// Releases `v2`, which then waits for its approval.
async fn second_release(cluster: &Cluster) -> String {
    cluster.edit("app.yaml", "v1", "v2");
    cluster.hold("app", "apply app.yaml").await
}

async fn a_rejected_release_reaches_production_by_no_route(database: Database) {
    let (cluster, _worker) = with_waves(database).await;
    let release = second_release(&cluster).await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    assert_eq!(cluster.values(1..=7), "v2 v2 v2 v1 v1 v1 v1");
    assert_eq!(cluster.json("operation stop app").await["id"], release);

    cluster.ok(&format!("org add {} --parent ou-y", account(8))).await;
    cluster.ok("instances update app --ous ou-y --regions a -P Other=own").await;
    cluster.ok(&format!("org move {} --parent ou-x", account(4))).await;
    cluster.ok(&format!("org move {} --parent ou-y", account(1))).await;
    assert_eq!(cluster.values(1..=8), "v2 v2 v2 v1 v1 v1 v1 v1");
    assert_eq!(cluster.resource(5, "a", "Thing")["Properties"]["Value"], "v1/own");
    assert_eq!(column(&cluster.json("instances list app").await, "deployed_revision"), "2 2 2 1 1 1 1 1");

    // A retry asks for the approval again, and then takes in those that came since.
    cluster.hold("app", &format!("operation retry app {release}")).await;
    assert_eq!(cluster.values(4..=8), "v2 v1 v1 v1 v1");
    cluster.ok("operation approve app").await;
    cluster.ok("operation watch app").await;
    assert_eq!(cluster.values(1..=8), "v2 v2 v2 v2 v2 v2 v2 v2");
}

async fn an_account_that_joins_during_an_approval_is_served_at_once_and_not_left_behind(database: Database) {
    let (cluster, _worker) = with_waves(database).await;
    let release = second_release(&cluster).await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    cluster.ok(&format!("org add {} --parent ou-x", account(8))).await;
    assert_eq!(cluster.values([7, 8]), "v1 v2");

    let cluster = cluster.crash_and_restart().await;
    assert_eq!(cluster.json("operation approve app").await["id"], release);
    let ended = cluster.json(&format!("operation watch app {release}")).await;
    assert_eq!((cluster.values(1..=8), &ended["counts"]["total"]), ("v2 v2 v2 v2 v2 v2 v2 v2".into(), &7.into()));
}

#[tokio::test]
async fn an_account_that_no_release_has_reached_waits_and_says_so() {
    let (cluster, _worker) = Cluster::with_organization(Database::Sqlite).await;
    cluster.manifest("app", "targets: [{ous: [r-root], regions: [a]}]\nwaves: [{name: all, approval: true}]");
    let release = cluster.hold("app", "apply app.yaml").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await.says("1 skipped");
    let waiting = cluster.json(&format!("instances list app --accounts {}", account(7))).await;
    assert!(column(&waiting, "status_reason").contains("no release has reached it yet"), "{waiting}");
    cluster.ok("operation approve app").await;
    cluster.ok(&format!("operation watch app {release}")).await;
    assert_eq!(cluster.values([7]), "default");
}

async fn a_bare_rollback_never_goes_to_the_release_that_failed(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok("set create app --template template.yaml --rollback-on-failure -P Value=good").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a", account(1))).await;
    cluster.run("set update app --existing -P Fail=true").await.exits(1).says("rollback SUCCEEDED");
    cluster.ok(&format!("instances create app --accounts {} --regions a", account(2))).await;
    cluster.run("set rollback app").await.exits(2).says("already gone back from revision 2");

    let listed = cluster.json("operation list app").await;
    assert_eq!(column(&listed, "rollback"), "false true false false");
    assert_eq!(listed[1]["action"], "UPDATE");
    cluster.ok("operation list app").await.says("ROLLBACK");
    cluster.ok("set rollback app --revision 2 --dry-run").await.says("revision 2 did not succeed");
}

async fn a_rollback_skips_releases_that_were_never_good(database: Database) {
    let (cluster, _worker) = with_waves(database).await;
    second_release(&cluster).await;
    cluster.ok("operation stop app").await;
    cluster.edit("app.yaml", "v2", "v3, Fail: true");
    cluster.run("apply app.yaml").await.exits(1);
    assert_eq!(cluster.json("set show app").await["last_good_revision"], 1);
    cluster.ok("set rollback app").await;
    assert_eq!(cluster.values(1..=6), "v1 v1 v1 v1 v1 v1");
    assert_eq!(column(&cluster.json("instances list app").await, "status"), ["CURRENT"; 6].join(" "));
}

async fn a_rollback_restores_the_values_of_target_rules(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    cluster
        .manifest("app", "parameters: {Other: old}\ntargets: [{ous: [ou-y], regions: [a], parameters: {Value: good}}]");
    for (old, new) in [("old", "old"), ("old", "new"), ("good", "bad")] {
        cluster.edit("app.yaml", old, new);
        cluster.ok("apply app.yaml").await;
    }
    cluster.ok("set rollback app").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    for number in 4..=7 {
        assert_eq!(cluster.resource(number, "a", "Thing")["Properties"]["Value"], "good/new");
    }
}

#[tokio::test]
async fn a_change_of_settings_deploys_nothing_and_waits_for_no_approval() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    cluster.ok(&format!("set update app --existing -P Value=narrow --ous ou-x --filter intersection --accounts {} --regions a --no-waves", account(1))).await;
    cluster.ok("set update app --auto-deployment false").await;
    assert_eq!(cluster.values(1..=3), "narrow v1 v1");

    cluster.hold("app", "set update app --existing").await;
    assert_eq!(cluster.values(1..=4), "narrow narrow narrow v1");
    cluster.ok("set update app --description urgent").await;
    assert_eq!(cluster.json("set show app").await["description"], "urgent");
    assert_eq!(cluster.values([4]), "v1");
}

#[tokio::test]
async fn previews_and_checks_for_drift_wait_for_no_approval() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    let release = second_release(&cluster).await;
    cluster.edit("app.yaml", "v2", "v3");
    cluster.ok("plan app.yaml --deep").await.says("6 to update");
    assert_eq!(cluster.json("set drift app").await["operations"][0]["drift"]["in_sync"], 6);
    assert_eq!(column(&cluster.json("instances list app").await, "detailed_status"), ["SUCCEEDED"; 6].join(" "));
    assert_eq!(cluster.json(&format!("operation show app {release}")).await["holds"][0]["wave"], "prod");
}

#[tokio::test]
async fn a_check_that_was_queued_goes_ahead_once_the_release_is_held() {
    let (cluster, worker) = with_waves(Database::Sqlite).await;
    worker.signal(Signal::TERM);
    worker.end().await;
    cluster.edit("app.yaml", "v1", "v2");
    cluster.ok("apply app.yaml --detach").await;
    cluster.ok("set drift app --detach").await.says("QUEUED");
    let _worker = cluster.worker("next").await;
    cluster.ok("operation watch app").await.says("drift check SUCCEEDED");
    assert_eq!(cluster.values(3..=4), "v2 v1");
}

#[tokio::test]
async fn an_interrupted_deep_plan_stops_its_preview() {
    let (cluster, worker) = with_waves(Database::Sqlite).await;
    worker.signal(Signal::TERM);
    worker.end().await;
    cluster.edit("app.yaml", "v1", "v2");
    let mut planning = cluster.desk.start("plan app.yaml --deep");
    planning.says("preview running").await;
    cluster.until("app", |operation| operation.waiting_for() == Wait::Worker).await;
    planning.signal(Signal::INT);
    planning.end().await.exits(130);
    eventually("it is stopped", async || cluster.json("operation show app").await["status"] == "STOPPED").await;
}

#[tokio::test]
async fn deploying_a_release_to_a_few_targets_opens_no_wave_for_the_others() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    let dev = "--ous ou-x --regions a";
    cluster.run(&format!("set update app --existing -P Value=v2 -P Requires=ready {dev}")).await.exits(1);
    (1..=3).for_each(|number| cluster.write(cluster.place(number, "a").join("ready"), ""));
    cluster.ok("operation retry app").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    cluster.ok(&format!("set update app --existing {dev} --no-waves")).await;
    cluster.ok(&format!("org add {} --parent ou-y", account(8))).await;
    assert_eq!(cluster.values(1..=8), "v2 v2 v2 v1 v1 v1 v1 v1");
}

#[tokio::test]
async fn a_rollback_that_knows_no_earlier_rules_does_not_spread_the_rejected_ones() {
    let (cluster, _worker) = Cluster::with_organization(Database::Sqlite).await;
    cluster.ok("set create app --template template.yaml --permission-model service-managed").await;
    cluster.ok("instances create app --ous r-root --regions a").await;
    let waves = "waves: [{name: dev, ous: [ou-x]}, {name: prod, approval: true}]";
    cluster
        .manifest("app", &format!("targets: [{{ous: [r-root], regions: [a], parameters: {{Value: bad}}}}]\n{waves}"));
    cluster.hold("app", "apply app.yaml").await;
    cluster.ok("operation stop app").await;
    cluster.run("set rollback app").await.exits(2).says("nothing else differs");

    cluster.edit("app.yaml", "waves:", "parameters: {Other: new}\nwaves:");
    cluster.hold("app", "apply app.yaml").await;
    cluster.ok("operation stop app").await;
    cluster.ok("set rollback app").await.says("keep today's");
    assert_eq!(cluster.values(4..=6), "default default default");
}

#[tokio::test]
async fn the_retry_of_a_release_conflicts_with_all_that_it_may_take_in() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    cluster.edit("app.yaml", "waves:", "managed_execution: true\nwaves:");
    second_release(&cluster).await;
    cluster.ok("operation stop app").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    cluster.hold("app", "operation retry app").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(8))).await;
    cluster.ok(&format!("instances delete app --accounts {} --regions a --detach", account(7))).await.says("QUEUED");
    cluster.ok("operation approve app").await;
    cluster.ok("operation watch app").await;
    assert_eq!(cluster.values(6..=8), "v2 - v2");
}

#[tokio::test]
async fn an_arrival_that_a_dependency_held_back_gets_no_release_by_that() {
    for is_approved in [true, false] {
        let (cluster, _worker) = Cluster::with_organization(Database::Sqlite).await;
        let targets = "targets: [{ous: [ou-y], regions: [a]}]";
        cluster.manifest("recorder", &format!("parameters: {{Requires: ready}}\n{targets}"));
        cluster.manifest("app", &format!("depends_on: [recorder]\n{targets}\nwaves: [{{name: all, approval: true}}]"));
        (4..=6).for_each(|number| cluster.write(cluster.place(number, "a").join("ready"), ""));
        cluster.ok("apply recorder.yaml").await;
        let release = cluster.hold("app", "apply app.yaml").await;
        cluster.run(&format!("org add {} --parent ou-y", account(7))).await.exits(1);
        if is_approved {
            cluster.ok("operation approve app").await;
            cluster.ok(&format!("operation watch app {release}")).await;
        } else {
            cluster.ok("operation stop app").await;
            cluster.ok(&format!("instances update app --accounts {} --regions a", account(7))).await.says("1 skipped");
        }
        assert_eq!(cluster.values([7]), "-");
    }
}

#[tokio::test]
async fn arrivals_behind_a_hold_wait_in_a_line() {
    let (cluster, worker) = with_waves(Database::Sqlite).await;
    second_release(&cluster).await;
    worker.signal(Signal::TERM);
    worker.end().await;
    for number in 11..=14 {
        cluster.ok(&format!("org add {} --parent ou-y --detach", account(number))).await;
    }
    let is_in_line = async || {
        let all = cluster.json("operation list app").await;
        (0..3).all(|index| all[index]["blocking_operation_id"] == all[index + 1]["id"])
    };
    eventually("each waits for the one before it", is_in_line).await;
    let _worker = cluster.worker("next").await;
    eventually("all are deployed", async || cluster.values(11..=14) == "v1 v1 v1 v1").await;
}

#[tokio::test]
async fn a_rejected_revision_cannot_be_shipped_by_leaving_production_out() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    second_release(&cluster).await;
    cluster.ok("operation stop app").await;
    let production = format!("exclude: [{}], regions", accounts(4..=6));
    cluster.edit("app.yaml", "regions", &production);
    cluster.ok("apply app.yaml").await;
    cluster.ok(&format!("org add {} --parent ou-y", account(7))).await;
    cluster.ok(&format!("org add {} --parent ou-x", account(8))).await;
    assert_eq!(cluster.values([7, 8]), "v1 v2");
}

#[tokio::test]
async fn a_release_that_failed_everywhere_within_its_tolerance_is_not_good() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    cluster.run("set update app --existing -P Fail=true --no-waves --failure-tolerance 100%").await.exits(3);
    cluster.run("set update app --existing -P Value=v3").await.exits(1);
    assert_eq!(cluster.json("set show app").await["last_good_revision"], 1);
}

#[tokio::test]
async fn an_override_is_secret_if_the_release_that_gets_it_says_so() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    cluster.edit("template.yaml", "Other: {", "Other: {NoEcho: true, ");
    cluster.ok("apply app.yaml --no-waves").await;
    cluster.edit("template.yaml", "NoEcho: true, ", "");
    second_release(&cluster).await;
    cluster.ok("operation stop app").await;
    cluster.ok("instances update app --ous ou-y --regions a -P Other=hunter2").await;
    cluster.ok("instances show app --output json").await.hides("hunter2");
    assert_eq!(cluster.resource(4, "a", "Thing")["Properties"]["Value"], "v1/hunter2");
}

#[tokio::test]
async fn a_target_that_moves_to_production_before_its_turn_waits_for_that_approval() {
    let (cluster, _worker) = with_waves(Database::Sqlite).await;
    cluster.edit("app.yaml", "ous: [ou-x]}", "ous: [ou-x], approval: true}");
    let release = second_release(&cluster).await;
    cluster.ok(&format!("org move {} --parent ou-y", account(2))).await;
    cluster.ok("operation approve app").await;
    cluster.until("app", |operation| operation.holds.iter().any(|hold| hold.wave == "prod")).await;
    assert_eq!(cluster.values(1..=4), "v2 v1 v2 v1");
    cluster.ok("operation approve app").await;
    let counts = cluster.json(&format!("operation watch app {release}")).await["counts"].take();
    assert_eq!((cluster.values(1..=4), &counts["succeeded"]), ("v2 v2 v2 v2".into(), &6.into()));
}
