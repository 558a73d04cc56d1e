//! Waves, pauses, retries and rollbacks.

use stackfleet_proto::v1::{OperationStatus, Wait};

use crate::support::{Cluster, Database, accounts, column, digits, eventually, on_both_databases};

on_both_databases!(
    waves_take_targets_in_order_and_their_gates_outlive_a_restart,
    a_retry_touches_exactly_what_did_not_succeed,
    a_failed_release_is_taken_back_by_itself,
    drift_is_checked_on_schedule_by_one_replica,
);

async fn waves_take_targets_in_order_and_their_gates_outlive_a_restart(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    let waves = "
- {name: first, regions: [b], size: 1, bake: 2s}
- {name: web, tags: {tier: web}, approval: true}
- {name: empty, ous: [ou-z], bake: 1h}
- {name: half, size: 50%, preferences: {region_order: [b]}}";
    cluster.write(
        "app.yaml",
        format!("name: app\ntemplate: template.yaml\ntargets: [{{ous: [r-root], regions: [a, b]}}]\nwaves:{waves}"),
    );
    cluster
        .ok("plan app.yaml")
        .await
        .says("first (1), then web (3), then half (6), then rest (2)")
        .says("wave empty takes none of the targets");
    cluster.ok("apply app.yaml --detach").await;
    let baking = cluster.until("app", |operation| operation.waves[0].bake_end_time.is_some()).await;

    let cluster = cluster.crash_and_restart().await;
    let waiting = cluster.until("app", |operation| operation.waiting_for() == Wait::Approval).await;
    assert_eq!((waiting.waves[0].bake_end_time, waiting.counts.unwrap().succeeded), (baking.waves[0].bake_end_time, 1));
    cluster.run("operation approve app --wave half").await.exits(2).says("no wave half that needs approval");
    cluster.ok("operation approve app").await;
    let cluster = cluster.crash_and_restart().await;
    assert_eq!(cluster.json("operation watch app").await["waves"][1]["approved_by"], "(anonymous)");
    let results = cluster.json("operation results app").await;
    assert_eq!(
        (digits(&results), column(&results, "region").replace(' ', "")),
        ("114423523566".into(), "baabbbbaaaab".into())
    );

    cluster.edit("app.yaml", "ou-z", "ou-typo");
    cluster.run("apply app.yaml").await.exits(2).says("waves[2]: the organization has no unit ou-typo");
}

#[tokio::test]
async fn a_pause_starts_nothing_and_the_concurrency_can_change() {
    let cluster = Cluster::with_set(Database::Sqlite).await;
    cluster.ok(&format!("instances create app --accounts {} --regions a --detach", accounts(1..=6))).await;
    assert_eq!(cluster.json("operation pause app").await["status"], "PAUSED");
    let _worker = cluster.worker("worker").await;
    cluster.ok("operation update app --max-concurrent 5").await.says("strict mode narrows");
    let updated = cluster.json("operation update app --concurrency-mode soft").await;
    assert_eq!((&updated["regions"][0]["window"], &updated["counts"]["pending"]), (&5.into(), &6.into()));
    cluster.ok("operation resume app").await;
    assert_eq!(
        cluster.until("app", |operation| operation.end_time.is_some()).await.status(),
        OperationStatus::Succeeded
    );
    cluster.run("operation pause app").await.exits(2).says("already ended");
}

async fn a_retry_touches_exactly_what_did_not_succeed(database: Database) {
    let cluster = Cluster::with_set(database).await;
    let _worker = cluster.worker("worker").await;
    let allow = |number| cluster.write(cluster.place(number, "a").join("ready"), "");
    [1, 3].into_iter().for_each(allow);
    let create = format!(
        "instances create app --accounts {} --regions a -P Requires=ready -P Value=own --failure-tolerance 1",
        accounts(1..=6)
    );
    let failed = cluster.run(&format!("{create} --operation-id first --output json")).await.exits(1).json();
    assert_eq!(column(&failed["operations"][0]["failure_causes"], "count"), "2");

    (1..=6).for_each(allow);
    cluster.ok(&format!("instances update app --accounts {} --regions a", accounts([4]))).await;
    cluster.ok("operation retry app first").await;
    assert_eq!(digits(&cluster.json("operation results app").await), "256");
    assert_eq!(cluster.resource(6, "a", "Thing")["Properties"]["Value"], "own/default");
    cluster.run("operation retry app").await.exits(2).says("none of its targets failed");
}

async fn a_failed_release_is_taken_back_by_itself(database: Database) {
    let cluster = Cluster::with_set(database).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a", accounts(1..=4))).await;
    cluster.write(cluster.place(1, "a").join("ready"), "");
    let release = "set update app -P Value=new -P Requires=ready --rollback-on-failure --output json";
    let operations = &cluster.run(release).await.exits(1).json()["operations"];
    assert_eq!(column(operations, "status"), "FAILED SUCCEEDED");
    assert_eq!(digits(&cluster.json("operation results app").await), "12");
    assert_eq!(column(&cluster.json("instances list app").await, "status"), "CURRENT CURRENT CURRENT CURRENT");
    assert_eq!(cluster.resource(1, "a", "Thing")["Properties"]["Value"], "default/default");
    assert_eq!(column(&cluster.json("set revisions app").await, "number"), "3 2 1");
    cluster.ok("set diff app 1 2").await.says("default → new").says("~ modify");
    cluster.ok("set diff app 1 3").await.says("no resource or parameter differs");
    cluster.run("set rollback app --revision 9").await.exits(2).says("no revision 9");
}

#[tokio::test]
async fn a_failed_release_keeps_the_overrides_that_it_would_have_dropped() {
    let cluster = Cluster::with_set(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok(&format!("instances create app --accounts {} --regions a -P Other=own", accounts([1]))).await;
    cluster.edit("template.yaml", "  Other: {Type: String, Default: default}\n", "");
    cluster.edit("template.yaml", "${Other}", "fixed");
    cluster
        .run("set update app --template template.yaml -P Fail=true --rollback-on-failure")
        .await
        .exits(1)
        .says("rolling back");
    assert_eq!(cluster.resource(1, "a", "Thing")["Properties"]["Value"], "default/own");
    cluster.run("set rollback app").await.exits(2).says("--revision");

    cluster.ok("set update app --template template.yaml").await;
    cluster.ok("set rollback app").await;
    assert_eq!(cluster.resource(1, "a", "Thing")["Properties"]["Value"], "default/default");
}

#[tokio::test]
async fn a_delete_can_be_retried_after_a_drift_check() {
    let cluster = Cluster::with_set(Database::Sqlite).await;
    let (worker, places) = (cluster.worker("worker").await, format!("--accounts {} --regions a", accounts(1..=2)));
    cluster.ok(&format!("instances create app {places}")).await;
    worker.signal(rustix::process::Signal::TERM);
    worker.end().await;

    cluster.ok(&format!("instances delete app {places}  --operation-id delete --detach")).await;
    cluster.ok("set drift app --detach").await;
    cluster.ok("operation stop app delete").await;

    let _worker = cluster.worker("worker").await;
    cluster.ok("operation watch app").await;
    cluster.ok("operation retry app").await.says("delete SUCCEEDED").says("2 instances");
}

#[tokio::test]
async fn an_operation_with_the_most_waves_can_be_retried() {
    let cluster = Cluster::with_set(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let waves: Vec<_> = (1..=20).map(|number| format!("{{name: w{number}, size: 1}}")).collect();
    let targets = format!("targets: [{{accounts: [{}], regions: [a]}}]", accounts([1]));
    let head = "name: app\ntemplate: template.yaml\nparameters: {Requires: ready}\ndrift_interval: 5M";
    cluster.write("app.yaml", format!("{head}\n{targets}\nwaves: [{}]", waves.join(", ")));
    cluster.run("apply app.yaml").await.exits(2).says("minutes or months");
    cluster.edit("app.yaml", "5M", "5h");
    cluster.run("apply app.yaml").await.exits(1);
    assert_eq!(cluster.json("set show app").await["drift_interval"], "18000s");
    cluster.write(cluster.place(1, "a").join("ready"), "");
    cluster.ok("operation retry app").await;
}

async fn drift_is_checked_on_schedule_by_one_replica(database: Database) {
    let cluster = Cluster::with_set(database).await;
    let (_replica, _worker) = (cluster.replica().await, cluster.worker("worker").await);
    cluster.ok(&format!("instances create app --accounts {} --regions a", accounts([1]))).await;
    cluster.ok("set update app --drift-interval 1s").await;
    let times = async || {
        let operations = cluster.json("operation list app").await;
        let checks = operations.as_array().unwrap().iter().filter(|one| one["requested_by"] == "(schedule)");
        checks.map(|one| humantime::parse_rfc3339(one["create_time"].as_str().unwrap()).unwrap()).collect::<Vec<_>>()
    };
    eventually("there were three checks", async || times().await.len() >= 3).await;
    assert!(times().await.windows(2).all(|pair| pair[0].duration_since(pair[1]).unwrap().as_secs() >= 1));
}
