//! Operations that look at stacks and change none.

use serde_json::json;

use crate::support::{Cluster, Database, account, accounts, column, digits, on_both_databases};

on_both_databases!(drift_is_measured_against_what_each_stack_was_given, retained_stacks_can_be_imported_by_one_set);

async fn drift_is_measured_against_what_each_stack_was_given(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    cluster.edit("template.yaml", "Other: {Type: String,", "Other: {NoEcho: true, Type: String,");
    cluster.ok("set create app --template template.yaml -P Other=hunter2 --failure-tolerance 5").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a -P Value=own", accounts(1..=5))).await;
    cluster
        .run(&format!("instances create app --accounts {} --regions a -P Fail=true", accounts(5..=6)))
        .await
        .exits(3);
    cluster.ok(&format!("set update app --existing -P DelayMs=1 --accounts {} --regions a", account(1))).await;

    let files: Vec<_> = cluster.resources().into_keys().collect();
    cluster.edit(files[1].to_str().unwrap(), r#""Fail": "false""#, r#""Added": [1]"#);
    cluster.edit(files[1].to_str().unwrap(), "hunter2", "changed");
    std::fs::remove_file(&files[2]).unwrap();
    cluster.edit(files[3].with_file_name(".stack").to_str().unwrap(), r#""Value": "own""#, r#""Value": "by hand""#);
    cluster
        .run("set drift app")
        .await
        .exits(3)
        .says("DRIFTED (3 drifted, 2 in sync, 1 not checked)")
        .says("DELETED")
        .hides("hunter2")
        .hides("changed");

    let drifted = cluster.json("instances list app --drift-status drifted").await;
    assert_eq!(
        (digits(&drifted), column(&drifted, "detailed_status")),
        ("234".into(), "SUCCEEDED SUCCEEDED SUCCEEDED".into())
    );
    let shown = cluster.json("instances show app").await;
    assert_eq!(
        shown[1]["resource_drifts"][0]["differences"],
        json!([
            {"path": "/Value", "expected": "own/****", "actual": "****"},
            {"path": "/Fail", "expected": "false", "actual": null},
            {"path": "/Added", "expected": null, "actual": "[1]"},
        ])
    );
    assert_eq!(
        shown[3]["resource_drifts"][0]["differences"],
        json!([{"path": "/Parameters/Value", "expected": "own", "actual": "by hand"}])
    );
    assert_eq!(cluster.json("set show app").await["drift"]["detection_status"], "PARTIAL_SUCCESS");
}

async fn retained_stacks_can_be_imported_by_one_set(database: Database) {
    let cluster = Cluster::with_set(database).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a -P Value=shared", accounts(1..=3))).await;
    cluster.ok(&format!("instances update app --accounts {} --regions a --existing -P Other=own", account(2))).await;
    let ids = column(&cluster.json("instances list app").await, "stack_id");
    let (ids, files) = (ids.split(' ').collect::<Vec<_>>(), cluster.resources());

    cluster.write("same.yaml", format!("# Only the text differs.\n{}", crate::support::TEMPLATE));
    cluster.ok("set create heir --template same.yaml -P Value=shared").await;
    cluster.run(&format!("set import heir --stack-ids {}", ids[0])).await.exits(1).says("belongs to the stack set app");
    assert_eq!(column(&cluster.json("instances list heir").await, "detailed_status"), "FAILED_IMPORT");

    cluster.ok(&format!("instances delete app --accounts {} --regions a --retain", accounts(1..=3))).await;
    cluster.edit("template.yaml", "${Value}/", "${Value}+");
    cluster.ok("set update app --template template.yaml").await;
    cluster.run(&format!("set import app --stack-ids {}", ids[0])).await.exits(1).says("not the same as the set's");
    cluster.ok(&format!("instances delete app --accounts {} --regions a", account(1))).await;

    for _ in 0..2 {
        cluster.ok(&format!("set import heir --stack-ids {},{}", ids[0], ids[1])).await;
    }
    let shown = cluster.json("instances show heir").await;
    assert_eq!(column(&shown, "status"), "CURRENT CURRENT");
    assert!(!column(&shown[0]["parameters"], "source").contains("OVERRIDE"));
    assert!(column(&shown[1]["parameters"], "source").starts_with("SET OVERRIDE DEFAULT"));

    cluster.ok(&format!("set create copy --from-stack {}", ids[2])).await;
    assert!(column(&cluster.json("set show copy").await["parameters"], "value").starts_with("shared default"));
    cluster.ok("set drift copy").await.says("IN_SYNC");
    assert_eq!(cluster.resources(), files);
    cluster.ok("set update heir -P Value=next").await;
    assert_eq!(cluster.resource(2, "a", "Thing")["Properties"]["Value"], "next/own");
}
