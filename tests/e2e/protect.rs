//! `protect` holds on every route to a deletion, and a plan tells the truth about what is destroyed.

use stackfleet_proto::v1::Wait;

use crate::support::{Cluster, Database, Desk, TEMPLATE, account, accounts, column, on_both_databases};

on_both_databases!(
    no_request_deletes_more_than_the_limit,
    an_automatic_deletion_past_the_limit_waits_for_approval,
    a_request_that_was_queued_is_checked_again_when_it_starts,
);

const DATA: &str = "  Data: {Type: AWS::S3::Bucket}\n";

fn with_resources(resources: &str) -> String {
    TEMPLATE.replace("Outputs:", &format!("{resources}Outputs:"))
}

async fn no_request_deletes_more_than_the_limit(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    cluster.manifest("app", "targets: [{ous: [r-root], regions: [a]}]\nprotect: {max_deletes: 50%}");
    cluster.ok("apply app.yaml").await;
    let before = cluster.resources();

    // The same change drops the limit, which must not help it.
    cluster.manifest("app", "targets: [{ous: [r-root], tags: {teir: web}, regions: [a]}]");
    let refused = cluster.run("apply app.yaml --prune --output json").await.exits(2);
    assert_eq!(refused.json()["error"]["reason"], "PROTECTED");
    refused.says("delete 6 stacks of 6, and protect.max_deletes allows 3").says("--allow-deletes 6");
    cluster.ok("plan app.yaml --prune").await.says("Protected: it would delete 6").says("did you mean `tier=web`");
    cluster.run("plan app.yaml --prune --fail-on failure").await.exits(4);
    cluster.run("apply app.yaml --prune --allow-deletes 5").await.exits(2);
    cluster.run("instances delete app --ous r-root --regions a").await.exits(2).says("--allow-deletes 6");
    assert_eq!(
        (cluster.resources(), &cluster.json("set show app").await["protect"]["max_deletes_percentage"]),
        (before, &50.into())
    );

    cluster.ok("instances delete app --ous ou-x --regions a").await;
    cluster.ok("apply app.yaml --prune --allow-deletes 3").await;
    assert!(cluster.resources().is_empty());
}

async fn an_automatic_deletion_past_the_limit_waits_for_approval(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    cluster.manifest("app", "targets: [{ous: [r-root], tags: {tier: web}, regions: [a]}]\nprotect: {max_deletes: 1}");
    cluster.ok("apply app.yaml").await;
    cluster.edit("org.yaml", "tier: web", "tier: Web");
    cluster.ok("org import org.yaml --dry-run").await.says("it would wait for approval");
    cluster.ok("org import org.yaml --detach").await;
    let held = cluster.until("app", |operation| operation.waiting_for() == Wait::Approval).await;
    assert!(held.waiting_reason.contains("delete 2 stacks of 2"), "{held:?}");

    let cluster = cluster.crash_and_restart().await;
    assert_eq!(cluster.values([1, 4]), "default default");
    cluster.ok("operation approve app").await;
    cluster.ok("operation watch app").await;
    assert_eq!(cluster.values([1, 4]), "- -");
}

async fn a_request_that_was_queued_is_checked_again_when_it_starts(database: Database) {
    let cluster = Cluster::start(database).await;
    cluster.ok("set create app --template template.yaml --max-deletes 2").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a --detach", account(1))).await;
    cluster.ok(&format!("instances create app --accounts {} --regions a --detach", accounts(2..=3))).await;
    cluster.ok(&format!("instances delete app --accounts {} --regions a --detach", accounts(1..=3))).await;
    let _worker = cluster.worker("worker").await;
    cluster.run("operation watch app").await.exits(1).says("--allow-deletes 3");
    cluster.run("operation retry app").await.exits(2).says("--allow-deletes 3");
    assert_eq!(cluster.values(1..=3), "default default default");
    cluster.ok(&format!("instances delete app --accounts {} --regions a --retain", accounts(1..=3))).await;
}

#[tokio::test]
async fn a_protected_resource_is_not_removed_replaced_or_deleted_unless_it_is_retained() {
    let desk = Desk::new();
    desk.write("template.yaml", with_resources(DATA));
    desk.ok("set create app --template template.yaml --driver local --protect-resource-types AWS::S3::*").await;
    desk.ok(&format!("instances create app --accounts {} --regions a", accounts(1..=2))).await;
    desk.ok("set update app --max-deletes 5").await;
    let before = desk.resources();

    desk.write("removed.yaml", TEMPLATE);
    desk.write("replaced.yaml", with_resources("  Data: {Type: AWS::SQS::Queue}\n"));
    let delete = format!("instances delete app --accounts {} --regions a", account(1));
    for line in [
        "set update app --template removed.yaml",
        "set update app --template replaced.yaml",
        "set update app --template removed.yaml --protect-resource-types=",
        &delete,
    ] {
        desk.run(line).await.exits(2).says("destroy Data (AWS::S3::Bucket)").says("--allow-destroy");
    }
    assert_eq!(desk.resources(), before);
    desk.ok(&format!("{delete} --allow-destroy")).await;

    desk.write("template.yaml", with_resources("  Data: {Type: AWS::S3::Bucket, DeletionPolicy: Retain}\n"));
    desk.ok("set update app --template template.yaml").await;
    desk.ok("set update app --template removed.yaml").await;
    assert_eq!(desk.resource(2, "a", "Data")["Type"], "AWS::S3::Bucket");
}

#[tokio::test]
async fn a_worker_declines_what_only_its_driver_knows_to_be_a_replacement() {
    let desk = Desk::new();
    desk.write("template.yaml", with_resources(DATA));
    desk.ok("set create app --template template.yaml --driver local --protect-resource-types AWS::S3::Bucket").await;
    desk.ok(&format!("instances create app --accounts {} --regions a", account(1))).await;
    let file = desk.resources().into_keys().find(|path| path.ends_with("Data.json")).unwrap();
    desk.edit(file.to_str().unwrap(), "AWS::S3::Bucket", "AWS::S3Express::DirectoryBucket");

    desk.run("set update app --existing -P Value=new").await.exits(1).says("it would replace Data (AWS::S3::Bucket)");
    assert_eq!(desk.values([1]), "default");
    desk.ok("operation retry app --allow-destroy").await;
    assert_eq!(desk.values([1]), "new");
}

#[tokio::test]
async fn a_saved_plan_deletes_nothing_that_it_did_not_show() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let targets = format!("targets: [{{accounts: [{}], regions: [a]}}]", account(1));
    cluster.manifest("b", &targets);
    cluster.manifest("a", &format!("{targets}\nwaves: [{{name: all, approval: true}}]"));
    cluster.ok("apply b.yaml").await;
    cluster.ok("plan a.yaml b.yaml --prune --save plan.json").await;
    let mut applying = cluster.desk.start("apply a.yaml b.yaml --prune --plan plan.json --output json");
    applying.says("operation approve a").await;
    cluster.ok(&format!("instances create b --accounts {} --regions a", account(2))).await;
    cluster.ok("operation approve a").await;

    let report = applying.end().await.exits(1).json();
    assert_eq!(
        (column(&report["operations"], "stack_set"), &report["error"]["reason"]),
        ("a".into(), &"PLAN_STALE".into())
    );
    assert_eq!(cluster.values([2]), "default");
    cluster.ok("plan a.yaml b.yaml --prune --save plan.json").await;
    cluster.ok("apply a.yaml b.yaml --prune --plan plan.json").await;
    assert_eq!(cluster.values([2]), "-");
}

#[tokio::test]
async fn a_plan_tells_what_is_destroyed_from_what_is_retained_and_can_fail_on_it() {
    let desk = Desk::new();
    let kept = "  Kept: {Type: AWS::S3::Bucket, DeletionPolicy: Retain}\n";
    desk.write("template.yaml", with_resources(&format!("{DATA}{kept}")));
    desk.manifest("app", &format!("driver: local\ntargets: [{{accounts: [{}], regions: [a]}}]", account(1)));
    desk.ok("apply app.yaml").await;
    desk.ok("plan app.yaml --fail-on change,delete,replace,failure").await;

    desk.write("template.yaml", with_resources(DATA));
    desk.ok("plan app.yaml --fail-on delete,replace,failure").await.says("= retain  Kept");
    desk.run("plan app.yaml --fail-on change").await.exits(4);
    desk.write("template.yaml", TEMPLATE);
    let plan = desk.run("plan app.yaml --fail-on delete --output json").await.exits(4).json();
    let resources = &plan["plans"][0]["groups"][0]["changes"]["resources"];
    assert_eq!(
        [column(resources, "logical_id"), column(resources, "effect"), column(resources, "retained")],
        ["Data Kept", "REMOVE REMOVE", "false true"]
    );
    desk.write("template.yaml", with_resources(&format!("  Data: {{Type: AWS::SQS::Queue}}\n{kept}")));
    desk.run("plan app.yaml --fail-on replace").await.exits(4);
}

#[tokio::test]
async fn a_plan_notes_targets_that_match_nothing_or_look_mistyped() {
    let (cluster, _worker) = Cluster::with_organization(Database::Sqlite).await;
    for (rule, note) in [
        (format!("ous: [ou-x], regions: [a], exclude: [{}]", account(77)), "nothing is spared there"),
        ("ous: [ou-x], regions: [a], tags: {tier: wbe}".to_owned(), "none has the tag tier=wbe"),
        ("ous: [ou-z], regions: [a]".to_owned(), "targets[0]: it matches no account"),
        (format!("accounts: [{}], regions: [a]", account(77)), "the organization does not have the account"),
        ("ous: [ou-x], regions: [eu-wset-1]".to_owned(), "did you mean `eu-west-1`"),
    ] {
        cluster.manifest("app", &format!("targets: [{{{rule}}}]"));
        cluster.ok("plan app.yaml").await.says(note);
    }
    cluster.manifest("app", &format!("targets: [{{ous: [ou-x], regions: [eu-west-1], exclude: [{}]}}]", account(1)));
    assert_eq!(cluster.json("plan app.yaml").await["notices"], serde_json::json!([]));
}

#[tokio::test]
async fn a_retry_has_the_limits_that_its_original_loosened() {
    let cluster = Cluster::start(Database::Sqlite).await;
    cluster.write("removed.yaml", TEMPLATE);
    cluster.write("template.yaml", with_resources(DATA));
    cluster.ok("set create app --template template.yaml --protect-resource-types AWS::S3::Bucket").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a --detach", account(1))).await;
    cluster.ok("set update app --template removed.yaml --protect-resource-types= --detach").await;
    let _worker = cluster.worker("worker").await;
    cluster.run("operation watch app").await.exits(1).says("--allow-destroy");
    cluster.run("operation retry app").await.exits(2).says("--allow-destroy");
    assert_eq!(cluster.resource(1, "a", "Data")["Type"], "AWS::S3::Bucket");
}

#[tokio::test]
async fn a_held_departure_keeps_no_arrival_waiting_in_the_sets_that_it_depends_on() {
    let (cluster, _worker) = Cluster::with_organization(Database::Sqlite).await;
    let targets = "targets: [{ous: [ou-y], regions: [a]}]";
    cluster.manifest("base", targets);
    cluster.manifest("app", &format!("{targets}\ndepends_on: [base]\nprotect: {{max_deletes: 0}}"));
    cluster.ok("apply app.yaml base.yaml").await;
    let held = cluster.hold("app", &format!("org remove {}", account(4))).await;
    cluster.ok("set drift base").await;
    let joined = cluster.json(&format!("org add {} --parent ou-y", account(7))).await;
    assert_eq!(column(&joined["operations"], "status"), "SUCCEEDED SUCCEEDED");

    // The held one is what a stop means, and not one that is queued behind it.
    cluster.ok(&format!("org remove {} --detach", account(5))).await;
    assert_eq!(cluster.json("operation stop app").await["id"], held);
}

#[tokio::test]
async fn a_protected_type_that_is_misspelt_is_pointed_out() {
    let desk = Desk::new();
    desk.write("template.yaml", with_resources(DATA));
    for pattern in ["aws::s3::bucket", "AWS::S3:Bucket", "AWS::S3", "aws::s3::*"] {
        desk.manifest("app", &format!("targets: []\nprotect: {{resource_types: ['{pattern}']}}"));
        desk.ok("plan app.yaml").await.says("did you mean `AWS::S3::Bucket`");
    }
    desk.manifest("app", "targets: []\nprotect: {resource_types: ['AWS::S3::*', 'AWS::RDS::*']}");
    desk.ok("plan app.yaml").await.hides("did you mean");
}

#[tokio::test]
async fn what_hangs_on_an_output_is_judged_once_the_output_is_known() {
    let desk = Desk::new();
    let conditional = with_resources("  Data: {Type: AWS::S3::Bucket, Condition: Wanted}\n");
    desk.write(
        "app.template",
        format!("{conditional}Conditions: {{Wanted: !Not [!Equals [!Ref Value, off/default]]}}\n"),
    );
    let rest = format!("driver: local\ntargets: [{{accounts: [{}], regions: [a]}}]", account(1));
    desk.manifest("net", &format!("parameters: {{Value: one}}\n{rest}"));
    desk.manifest(
        "app",
        &format!("parameters: {{Value: {{output: net.Value}}}}\nprotect: {{resource_types: ['AWS::S3::*']}}\n{rest}"),
    );
    desk.edit("app.yaml", "template.yaml", "app.template");
    for (old, new, exit) in [("one", "one", 0), ("one", "two", 0), ("two", "'off'", 1)] {
        desk.edit("net.yaml", old, new);
        desk.run("apply net.yaml app.yaml").await.exits(exit);
        assert_eq!(desk.resource(1, "a", "Data")["Type"], "AWS::S3::Bucket");
    }
}
