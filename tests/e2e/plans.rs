//! Plans say what will happen, and change nothing.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::Value as Json;

use crate::support::{Cluster, Database, Desk, account, accounts, column, on_both_databases};

on_both_databases!(a_saved_plan_is_refused_once_it_is_stale, no_dry_run_changes_anything);

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn place(item: &Json) -> String {
    format!("{}/{}", item["account"].as_str().unwrap(), item["region"].as_str().unwrap())
}

fn random_template(random: &mut Rng) -> String {
    let values = [
        "fixed",
        "!Ref A",
        "!Ref B",
        "!Sub '${AWS::AccountId}-${A}'",
        "!If [IsX, !Ref B, other]",
        "!If [IsFirst, !Ref A, other]",
        "!GetAtt Base.Value",
        "!Ref Base",
    ];
    let conditions = ["", "", "Condition: IsX, ", "Condition: InA, ", "Condition: IsFirst, "];
    let mut template = format!(
        "Parameters: {{A: {{Type: String, Default: x}}, B: {{Type: String, Default: {}}}}}
Conditions: {{IsX: !Equals [!Ref A, x], InA: !Equals [!Ref AWS::Region, a], IsFirst: !Equals [!Ref AWS::AccountId, '{}']}}
Resources:
  Base: {{Type: Stackfleet::Test::Resource, Properties: {{Value: !Ref B}}}}\n",
        random.choice(["x", "y"]).unwrap(),
        account(1)
    );
    let names: Vec<_> = ["One", "Two", "Three"].into_iter().filter(|_| random.u8(..5) > 0).collect();
    for name in names {
        let (condition, kind, value) = (
            random.choice(conditions).unwrap(),
            random.choice(["Topic", "Topic", "Queue"]).unwrap(),
            random.choice(values).unwrap(),
        );
        template += &format!("  {name}: {{{condition}Type: A::B::{kind}, Properties: {{Value: {value} }}}}\n");
    }
    template
}

fn random_manifest(random: &mut Rng) -> String {
    let mut rule = || {
        let some: Vec<_> = [random.u32(1..=3)].into_iter().chain((1..=3).filter(|_| random.bool())).collect();
        let (regions, values) =
            (random.choice(["a", "b", "a, b"]).unwrap(), random.choice(["", "", "A: y", "B: z"]).unwrap());
        format!("- {{accounts: [{}], regions: [{regions}], parameters: {{{values}}}}}\n", accounts(some))
    };
    format!(
        "name: app\ntemplate: template.yaml\npreferences: {{max_concurrent: 9, concurrency_mode: soft}}\ntargets:\n{}{}",
        rule(),
        rule()
    )
}

/// By place and logical id.
fn resources(desk: &Desk) -> BTreeMap<(String, String), Json> {
    let entry = |path: std::path::PathBuf| {
        let parts: Vec<_> = path.iter().rev().map(|part| part.to_str().unwrap()).collect();
        let name = (format!("{}/{}", parts[3], parts[2]), parts[0].replace(".json", ""));
        (name, serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap())
    };
    desk.resources().into_keys().map(entry).collect()
}

#[tokio::test]
async fn apply_changes_exactly_what_plan_said() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let (mut random, mut certainties) = (Rng::with_seed(7), BTreeSet::new());
    for round in 0..30 {
        if round == 0 || random.bool() {
            cluster.write("template.yaml", random_template(&mut random));
        }
        cluster.write("app.yaml", random_manifest(&mut random));
        let (prune, is_deep) = (if random.bool() { "--prune" } else { "" }, random.u8(..4) == 0);
        let before = resources(&cluster);
        let plan = cluster
            .json(&format!("plan app.yaml --save plan.json {prune} {}", if is_deep { "--deep" } else { "" }))
            .await;
        assert_eq!(resources(&cluster), before);
        let applied = cluster.json(&format!("apply app.yaml --plan plan.json {prune}")).await;

        let (mut planned, mut said) = (BTreeSet::new(), BTreeMap::new());
        for (group, instance) in
            items(&plan["plans"][0]["groups"]).flat_map(|group| items(&group["instances"]).map(move |one| (group, one)))
        {
            planned.insert(place(instance));
            for change in items(&group["changes"]["resources"]) {
                let name = (place(instance), change["logical_id"].as_str().unwrap().to_owned());
                said.insert(name, (change["effect"].as_str().unwrap(), change["uncertain"] == true));
            }
        }
        let mut worked_on = BTreeSet::new();
        for operation in items(&applied["operations"]) {
            worked_on.extend(
                items(&cluster.json(&format!("operation results app {}", operation["id"].as_str().unwrap())).await)
                    .map(place),
            );
        }
        assert_eq!(worked_on, planned, "round {round}");

        let after = resources(&cluster);
        for name in before.keys().chain(after.keys()).chain(said.keys()) {
            let effect = match (before.get(name), after.get(name)) {
                (was, is) if was == is => None,
                (None, _) => Some("ADD"),
                (_, None) => Some("REMOVE"),
                (Some(was), Some(is)) => Some(if was["Type"] == is["Type"] { "MODIFY" } else { "REPLACE" }),
            };
            let said = said.get(name).copied();
            certainties.extend(said.filter(|(_, is_uncertain)| !is_uncertain).map(|(effect, _)| effect.to_owned()));
            assert!(
                said.is_some_and(|(_, is_uncertain)| is_uncertain) || said.map(|(effect, _)| effect) == effect,
                "round {round}: {name:?} {effect:?} in {plan:#}"
            );
        }
    }
    assert_eq!(Vec::from_iter(certainties), ["ADD", "MODIFY", "REMOVE", "REPLACE"]);
}

async fn a_saved_plan_is_refused_once_it_is_stale(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    let manifest = format!(
        "name: app\ntemplate: template.yaml\ntargets: [{{accounts: [{}], regions: [a]}}]\nparameters: {{Value: one}}",
        accounts(1..=2)
    );
    cluster.write("app.yaml", manifest);
    cluster.ok("plan app.yaml --save plan.json").await;
    cluster.edit("app.yaml", "one", "two");
    cluster.run("apply app.yaml --plan plan.json").await.exits(2).says("stale");
    cluster.ok("apply app.yaml").await;

    cluster.edit("app.yaml", "two", "three");
    cluster.ok("plan app.yaml --save plan.json").await.says("two → three");
    cluster.ok(&format!("instances update app --accounts {} --regions a -P Other=own", accounts([1]))).await;
    cluster.run("apply app.yaml --plan plan.json").await.exits(2).says("stale");
    cluster.ok("plan app.yaml --save plan.json").await;
    cluster.ok("set drift app").await;
    cluster.ok("apply app.yaml --plan plan.json").await;
    cluster.run("apply app.yaml --plan plan.json").await.exits(2).says("stale");
}

async fn no_dry_run_changes_anything(database: Database) {
    let (cluster, _worker) = Cluster::with_organization(database).await;
    cluster.write("app.yaml", "name: app\ntemplate: template.yaml\ntargets: [{ous: [ou-x], regions: [a]}]");
    cluster.ok("apply app.yaml").await;
    cluster.ok("set create empty --template template.yaml").await;
    cluster.run("set update app -P Fail=true").await.exits(1);
    let state = async || (cluster.json("events").await, cluster.json("org show").await, cluster.resources());
    let before = state().await;
    for (command, says) in [
        ("set create new --template template.yaml", "Would create"),
        ("set delete empty", "Would delete"),
        ("set update app -P Value=new", "3 to update"),
        ("set rollback app", "1 to update, 2 untouched"),
        ("operation retry app", "3 to update"),
        ("instances create app --ous ou-y --regions a,b", "6 to create"),
        ("instances update app --ous ou-x --regions a -P Value=own", "default → own"),
        ("instances delete app --ous ou-x --regions a", "- remove  Thing"),
        ("instances delete app --ous ou-x --regions a --retain", "3 to release"),
        ("org move 000000000001 --parent ou-y", "1 to delete"),
        ("org add 000000000008 --parent ou-x", "1 to create"),
        ("apply app.yaml", "3 to update"),
    ] {
        cluster.ok(&format!("{command} --dry-run")).await.says(says);
    }
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn sets_take_each_others_outputs_and_follow_them() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    let manifest = |name, value, numbers| {
        let targets = format!("[{{accounts: [{}], regions: [a]}}]", accounts(numbers));
        cluster.write(
            format!("{name}.yaml"),
            format!("name: {name}\ntemplate: template.yaml\nparameters: {{Value: {value}}}\ntargets: {targets}"),
        );
    };
    manifest("base", "'=1+1'", 1..=2);
    manifest("app", "{output: base.Value}", 1..=2);
    cluster.ok("apply app.yaml base.yaml").await;
    let csv = cluster.ok("instances outputs app --csv").await.stdout;
    assert_eq!(csv.lines().nth(1).unwrap(), r#""'000000000001","a","'=1+1/default/default""#);
    cluster.ok("apply app.yaml base.yaml").await.says("unchanged");

    cluster.ok(&format!("instances update base --accounts {} --regions a -P Value=new", accounts([2]))).await;
    cluster.ok("plan app.yaml").await.says("1 to update").says("=1+1/default → new/default");
    cluster.ok("apply app.yaml").await;
    assert_eq!(cluster.json("instances outputs app").await[1]["outputs"]["Value"], "new/default/default");
    cluster.ok("set drift app").await.says("2 in sync");

    manifest("app", "{output: base.Value}", 1..=3);
    cluster.run("apply app.yaml").await.exits(1).says("has not been deployed in this account");
    manifest("base", "{output: app.Value}", 1..=2);
    cluster.run("apply app.yaml base.yaml").await.exits(2).says("cycle");

    manifest("base", "'=1+1'", 1..=1);
    manifest("app", "{output: base.Value}", 1..=1);
    let operations = &cluster.json("apply base.yaml app.yaml --prune").await["operations"];
    assert_eq!(
        (column(operations, "stack_set"), column(operations, "action")),
        ("app base".into(), "DELETE DELETE".into())
    );
}
