//! Nobody has to retype an input to retry.

use crate::support::{Cluster, Database, account, accounts, column, on_both_databases};

on_both_databases!(failed_accounts_are_fixed_without_touching_the_others, concurrent_patches_all_take_effect);

const TEMPLATE: &str = "
Parameters:
  Size: {Type: String, Default: small}
  Needs: {Type: String, Default: key}
  Token: {Type: String, NoEcho: true}
Resources:
  First: {Type: Stackfleet::Test::Resource, Properties: {Value: !Ref Size}}
  Last: {Type: Stackfleet::Test::Resource, DependsOn: First, Properties: {Value: !Ref Token, Requires: !Ref Needs}}
";

async fn failed_accounts_are_fixed_without_touching_the_others(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    let third = format!("app --accounts {} --regions a", account(3));
    let third_has =
        async |field| column(&cluster.json(&format!("instances show {third}")).await[0]["parameters"], field);
    cluster.write("t.yaml", TEMPLATE);
    (4..=5).for_each(|number| cluster.write(cluster.place(number, "a").join("key"), ""));
    cluster.ok("set create app --template t.yaml --parameters Size=large;Token=hunter2 --tag team=web --disable-rollback --failure-tolerance 5").await;
    cluster
        .run(&format!("instances create app --accounts {} --regions a", accounts(1..=5)))
        .await
        .exits(3)
        .says("ResourceLogicalId:Last");
    assert_eq!(
        column(&cluster.json(&format!("instances show {third}")).await[0]["resources"], "status"),
        "CREATE_COMPLETE CREATE_FAILED"
    );

    let healthy = cluster.resources();
    (1..=2).for_each(|number| cluster.write(cluster.place(number, "a").join("key"), ""));
    cluster.run("set update app --existing").await.exits(3).says("1 tolerated failure");
    cluster.ok(&format!("instances update {third} --existing -P Needs=")).await;
    let after = cluster.resources();
    assert!(after.len() == 10 && healthy.iter().all(|(path, inode)| after[path] == *inode));
    assert_eq!(cluster.resource(3, "a", "Last")["Properties"]["Value"], "hunter2");

    cluster.edit("t.yaml", "Default: key", "Default: key, MinLength: 1");
    cluster
        .run("set update app --existing --template t.yaml")
        .await
        .exits(2)
        .says("account 000000000003")
        .says("`Needs`");
    cluster.edit("t.yaml", "MinLength: 1", "MaxLength: 9");
    cluster.ok("set update app --existing --template t.yaml -P Token=****").await;
    assert_eq!(
        (third_has("value").await, third_has("source").await),
        ("large  ****".into(), "SET OVERRIDE SET".into())
    );
    assert_eq!((cluster.resources(), &cluster.json("set show app").await["tags"]["team"]), (after, &"web".into()));

    cluster.write(cluster.place(3, "a").join("key"), "");
    cluster.ok(&format!("instances update {third} --clear-parameter Needs -P Size=own")).await;
    cluster.run("set update app --clear-parameters Size;Token").await.exits(2).says("no default for parameter `Token`");
    cluster.run("set update app --existing -P Szie=1").await.exits(2).says("did you mean `Size`?");
    assert_eq!(third_has("source").await, "OVERRIDE DEFAULT SET");

    cluster.edit("t.yaml", "  Size: {Type: String, Default: small}\n", "");
    cluster.edit("t.yaml", "!Ref Size", "fixed");
    cluster
        .ok("set update app --existing --template t.yaml")
        .await
        .says("stored values dropped")
        .says("overrides dropped");
}

async fn concurrent_patches_all_take_effect(database: Database) {
    let cluster = Cluster::with_set(database).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a", account(1))).await;
    for patch in ["Value=v", "Other=o", "DelayMs=50"]
        .map(|value| cluster.start(&format!("set update app --existing -P {value}")))
    {
        patch.end().await.exits(0);
    }
    let properties = cluster.resource(1, "a", "Thing")["Properties"].take();
    assert_eq!((&properties["Value"], &properties["DelayMs"]), (&"v/o".into(), &"50".into()));
}
