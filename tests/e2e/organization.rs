//! Service-managed sets: units, filters, and who may use them.

use serde_json::json;

use crate::support::{Cluster, Database, ORGANIZATION, account, accounts, column, digits, on_both_databases};

on_both_databases!(
    filters_choose_among_two_units_and_six_accounts,
    the_eight_ways_in_which_a_set_is_used,
    a_bad_snapshot_is_refused_whole,
    a_delegated_administrator_sees_only_the_service_managed_sets,
    managed_execution_queues_only_what_conflicts,
);

const CREATE: &str = "set create app --template template.yaml --permission-model service-managed";

async fn filters_choose_among_two_units_and_six_accounts(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    cluster.ok(CREATE).await;
    cluster.ok("instances create app --ous ou-x,ou-y --regions us-east-1,ap-northeast-1").await;
    for (units, filter, listed, expected) in [
        ("ou-x", "none", &[][..], "123"),
        ("ou-x", "intersection", &[1, 2], "12"),
        ("ou-x,ou-y", "intersection", &[1, 2], "12"),
        ("ou-x", "difference", &[1], "23"),
        ("ou-x,ou-y", "difference", &[1], "23456"),
        ("ou-x", "union", &[4], "1234"),
        ("ou-x,ou-y", "union", &[4], "123456"),
    ] {
        let listed =
            if listed.is_empty() { String::new() } else { format!("--accounts {}", accounts(listed.iter().copied())) };
        for command in ["set update", "instances update"] {
            cluster
                .ok(&format!(
                    "{command} app --ous {units} --filter {filter} {listed} --regions us-east-1,ap-northeast-1"
                ))
                .await;
            assert_eq!(
                digits(&cluster.json("operation results app").await),
                expected.repeat(2),
                "{command} {units} {filter}"
            );
        }
    }
    let one = account(1);
    for (flags, cause) in [
        (format!("--ous ou-y --accounts {one}"), "UNION"),
        (format!("--accounts {one}"), "deploys to organizational units"),
        (format!("--ous ou-x --filter none --accounts {one}"), "NONE takes no accounts"),
        ("--ous ou-x --filter difference".to_owned(), "needs both"),
        ("--ous ou-typo".to_owned(), "has no unit ou-typo"),
    ] {
        cluster.run(&format!("instances create app --regions r {flags}")).await.exits(2).says(cause);
    }
}

async fn the_eight_ways_in_which_a_set_is_used(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    let values = async || {
        column(&cluster.json("instances show app").await, "outputs").replace(['"', '{', '}'], "").replace("Value:", "")
    };

    // Create it and add instances; add more; add some with values of their own.
    cluster.ok(&format!("{CREATE} -P Value=v1")).await;
    assert_eq!(cluster.json("instances list app").await, json!([]));
    cluster
        .ok(&format!("instances create app --ous ou-x --filter intersection --accounts {} --regions a", account(1)))
        .await;
    cluster
        .ok(&format!("instances create app --ous ou-x --filter difference --accounts {} --regions a", account(3)))
        .await;
    cluster
        .ok(&format!(
            "instances create app --ous r-root --filter intersection --accounts {} --regions b -P Other=own",
            account(4)
        ))
        .await;
    let listed = cluster.json("instances list app").await;
    assert_eq!((digits(&listed), column(&listed, "ou")), ("124".into(), "ou-x ou-x r-root".into()));

    // Update the set for some instances, which adds none, and then for all.
    cluster.ok("set update app -P Value=v2 --ous ou-x --regions a,b").await;
    assert_eq!(column(&cluster.json("instances list app").await, "status"), "CURRENT CURRENT OUTDATED");
    cluster.edit("template.yaml", "${Value}/${Other}", "${Value}+${Other}");
    cluster.ok("set update app --template template.yaml --use-previous-value Value").await;
    assert_eq!(values().await, "v2+default v2+default v2+own");

    // Override values, in a fleet that is not a full grid.
    cluster.ok(&format!("instances update app --instances {}/a,{}/b -P Value=mine", account(2), account(4))).await;
    assert_eq!(values().await, "v2+default mine+default mine+default");

    // Detect drift.
    cluster.ok("set drift app").await.says("IN_SYNC (0 drifted, 3 in sync)");

    // Delete some; then delete all, and the set.
    cluster.ok(&format!("instances delete app --accounts {} --all-regions", account(4))).await;
    assert_eq!(digits(&cluster.json("instances list app").await), "12");
    cluster.ok("instances delete app --ous r-root --regions a,b").await;
    assert_eq!(cluster.json("set show app").await["targeted_ous"], json!([]));
    cluster.ok("set delete app").await;
    assert!(cluster.resources().is_empty());
}

async fn a_bad_snapshot_is_refused_whole(database: Database) {
    let cluster = Cluster::with_set(database).await;
    cluster.run(&CREATE.replace(" app ", " early ")).await.exits(2).says("no organization has been loaded");
    cluster.write("org.yaml", ORGANIZATION);
    cluster.ok("org import org.yaml").await.says("7 accounts joined");
    assert!(cluster.json("set show app").await["arn"].as_str().unwrap().contains(":000000000009:"));

    let before = cluster.ok("org show --output json").await.stdout;
    for (old, new, cause) in [
        ("{id: ou-z, parent: r-root}", "{id: ou-z, parent: ou-w}\n  - {id: ou-w, parent: ou-z}", "cycle"),
        ("ou-z, parent: r-root", "ou-z, parent: ou-gone", "its parent ou-gone is unknown"),
        ("000000000006, parent: ou-y", "000000000006, parent: ou-gone", "account 000000000006"),
        ("000000000006", "000000000005", "000000000005 is a duplicate"),
        ("ou-z,", "ou-y,", "ou-y is a duplicate"),
        ("management_account: 000000000009", "management_account: 000000000008", "another organization"),
    ] {
        cluster.write("org.yaml", ORGANIZATION);
        cluster.edit("org.yaml", old, new);
        cluster.run("org import org.yaml").await.exits(2).says(cause);
    }
    cluster.write("shown.json", before);
    cluster.ok("org import shown.json").await.says("unchanged");
}

async fn a_delegated_administrator_sees_only_the_service_managed_sets(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    let (member, delegate) =
        (format!("--as-account {}", account(5)), format!("--as-account {} --call-as delegated-admin", account(5)));
    cluster.ok("set create private --template template.yaml").await;
    cluster
        .run("instances create private --ous ou-x --regions a")
        .await
        .exits(2)
        .says("can only have accounts as targets");
    cluster.run(&format!("set list {delegate}")).await.exits(2).says("not a delegated administrator");
    cluster.run(&format!("{CREATE} {member}")).await.exits(2).says("only the management account");
    cluster.run(&format!("org remove {} {member}", account(1))).await.exits(2).says("only the management account");

    cluster.ok(&format!("org access --register {}", account(5))).await;
    cluster.ok(&format!("{CREATE} {delegate}")).await;
    cluster.ok(&format!("instances create app --ous ou-x --regions a {delegate}")).await;
    cluster.run(&format!("set show private {delegate}")).await.exits(2);
    for (who, names) in [("", "private app"), (&delegate, "app"), (&member, "")] {
        assert_eq!(column(&cluster.json(&format!("set list {who}")).await, "name"), names);
    }
    cluster.run("set update app --permission-model self-managed").await.exits(2).says("while the set has instances");

    cluster.run("org access --trusted false").await.exits(2).says("delegated administrators");
    cluster.ok(&format!("org access --trusted false --deregister {}", account(5))).await;
    cluster.run("set update app").await.exits(2).says("enable organizations access");
}

async fn managed_execution_queues_only_what_conflicts(database: Database) {
    let (cluster, worker) = Cluster::with_organization(database).await;
    drop(worker);
    cluster.ok(&format!("{CREATE} --managed-execution")).await;
    for (id, units, region) in
        [("x", "ou-x", "a"), ("y", "ou-y", "a"), ("all", "r-root", "a"), ("empty", "ou-z", "b"), ("later", "ou-y", "a")]
    {
        cluster
            .ok(&format!("instances create app --ous {units} --regions {region} --operation-id {id} --detach"))
            .await;
    }
    cluster.ok("operation watch app empty").await;
    let operations = cluster.json("operation list app").await;
    assert_eq!(column(&operations, "status"), "QUEUED SUCCEEDED QUEUED RUNNING RUNNING");
    assert_eq!(column(&operations, "blocking_operation_id").trim_end(), "all  y");
    cluster.run("set update app --managed-execution false").await.exits(2).says("in progress");

    cluster.ok("operation stop app all").await.says("stackfleet operation stop app x");
    cluster.until("app", |later| later.blocking_operation_id == "y").await;
}
