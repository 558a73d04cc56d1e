//! Whole jobs that people do, step by step.
//!
//! `STACKFLEET_SCALE=full` runs them with 2,000 accounts and 17 regions.

use rustix::process::Signal;
use serde_json::Value as Json;
use stackfleet_proto::v1::Wait;

use crate::support::{Cluster, Database, Desk, Process, account, accounts, column, eventually};

const ROLE: &str = "
Parameters:
  Env: {Type: String, Default: sandbox}
  ExternalId: {Type: String, NoEcho: true}
Resources:
  Role: {Type: AWS::IAM::Role, Properties: {RoleName: audit, Description: !Sub '${Env} ${ExternalId}'}}
Outputs:
  Arn: {Value: !Sub 'arn:aws:iam::${AWS::AccountId}:role/audit'}
";

/// Accounts are numbered from 1: canaries, the rest of Sandbox, Dev, Prod, and the suspended ones.
struct Company {
    cluster: Cluster,
    worker: Process,
    canaries: u32,
    sandbox: u32,
    dev: u32,
    prod: u32,
    suspended: u32,
    regions: Vec<String>,
}

impl Company {
    async fn start() -> Self {
        let is_full = std::env::var("STACKFLEET_SCALE").is_ok_and(|scale| scale == "full");
        let [canaries, sandbox, dev, prod, suspended, regions] =
            if is_full { [10, 90, 700, 1_200, 10, 17] } else { [2, 4, 8, 12, 2, 3] };
        let mut desk = Desk::new();
        desk.environment.insert("STACKFLEET_LEASE_SECONDS", if is_full { "10" } else { "3" }.to_owned());
        let cluster = Cluster::secure(desk, Database::Sqlite).await;
        let mut file = "management_account: 999999999999\nroot: r-root\nunits:
- {id: ou-sandbox, parent: r-root}\n- {id: ou-work, parent: r-root}\n- {id: ou-dev, parent: ou-work}
- {id: ou-prod, parent: ou-work}\n- {id: ou-web, parent: ou-prod}\naccounts:\n"
            .to_owned();
        for number in 1..=sandbox + dev + prod + suspended {
            let place = match number {
                _ if number <= canaries => "ou-sandbox, tags: {canary: 'yes'}",
                _ if number <= sandbox => "ou-sandbox",
                _ if number <= sandbox + dev => "ou-dev",
                _ if number <= sandbox + dev + prod => "ou-prod",
                _ => "ou-prod, status: SUSPENDED",
            };
            file += &format!("- {{id: {}, parent: {place}}}\n", account(number));
        }
        cluster.write("org.yaml", file);
        cluster.ok("org import org.yaml").await;
        let regions = (1..=regions).map(|number| format!("region-{number:02}")).collect();
        Self { worker: cluster.worker("worker").await, cluster, canaries, sandbox, dev, prod, suspended, regions }
    }

    fn active(&self) -> u32 {
        self.sandbox + self.dev + self.prod
    }

    fn everywhere(&self, accounts: u32) -> u32 {
        accounts * self.regions.len() as u32
    }

    fn write_manifest(&self, name: &str, rest: &str) {
        let targets = format!("targets: [{{ous: [r-root], regions: [{}]}}]", self.regions.join(", "));
        self.cluster.write(format!("{name}.yaml"), format!("name: {name}\ntemplate: template.yaml\n{targets}\n{rest}"));
    }

    async fn count(&self, filter: &str) -> u32 {
        self.cluster.json(&format!("instances list {filter}")).await.as_array().unwrap().len() as u32
    }

    /// However long it takes, so long as it moves.
    async fn finish(&self, set: &str) {
        self.cluster.until(set, |operation| operation.end_time.is_some()).await;
    }
}

fn summary(report: &Json) -> String {
    let one =
        |one: &Json| format!("{} {} {}", one["stack_set"], one["action"], one["counts"]["succeeded"]).replace('"', "");
    report["operations"].as_array().unwrap().iter().map(one).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn a_baseline_role_everywhere() {
    let company = Company::start().await;
    let (cluster, wanted) = (&company.cluster, company.active() - 2);
    let excluded = [company.sandbox + 1, company.sandbox + 2];
    cluster.write("role.yaml", ROLE);
    let manifest = format!(
        "name: role\ntemplate: role.yaml\nparameters: {{ExternalId: hush-hush}}
preferences: {{max_concurrent: 100, concurrency_mode: soft}}
targets:
- {{ous: [r-root], regions: [a], exclude: [{}]}}
- {{ous: [ou-dev], regions: [a], parameters: {{Env: dev}}}}
- {{ous: [ou-prod], regions: [a], parameters: {{Env: prod}}}}
capabilities: [CAPABILITY_NAMED_IAM]",
        accounts(excluded)
    );
    cluster.write("app.yaml", &manifest);
    let expected = format!("{wanted} to create, {} to skip, 2 accounts excluded", company.suspended);
    cluster.ok("plan app.yaml").await.says(&expected).hides("hush-hush");
    cluster.write("timid.yaml", manifest.replace("CAPABILITY_NAMED_IAM", ""));
    cluster.run("apply timid.yaml").await.exits(2).says("CAPABILITY_NAMED_IAM");
    assert!(cluster.resources().is_empty());

    cluster.ok("apply app.yaml").await.hides("hush-hush");
    cluster.ok("events --output json").await.hides("hush-hush");
    let outputs = cluster.json("instances outputs role").await;
    assert_eq!(outputs.as_array().unwrap().len() as u32, wanted);
    assert!(
        outputs
            .as_array()
            .unwrap()
            .iter()
            .all(|one| one["outputs"]["Arn"].as_str().unwrap().contains(one["account"].as_str().unwrap()))
    );
    let written = cluster.resources();
    cluster.ok("apply app.yaml").await.says("unchanged");
    assert_eq!(cluster.resources(), written);

    cluster.edit("app.yaml", &accounts(excluded), &account(excluded[0]));
    assert_eq!(summary(&cluster.json("apply app.yaml --prune").await), "role UPDATE 1");
    let stack_id = async || cluster.json("instances show role --accounts 000000009000").await[0]["stack_id"].clone();
    cluster.ok("org add 000000009000 --parent ou-web").await;
    let first = stack_id().await;
    assert_eq!(cluster.resource(9_000, "a", "Role")["Properties"]["Description"], "prod hush-hush");
    cluster.ok("org move 000000009000 --parent ou-dev").await;
    assert_eq!(
        (stack_id().await, &cluster.resource(9_000, "a", "Role")["Properties"]["Description"]),
        (first, &"dev hush-hush".into())
    );
    assert!(!company.worker.stderr().contains("hush-hush") && !cluster.server.stderr().contains("hush-hush"));
}

#[tokio::test]
async fn rules_in_every_region_in_waves() {
    let mut company = Company::start().await;
    let (all, last) = (company.everywhere(company.active()), company.regions.last().unwrap().clone());
    let pace = format!(
        "preferences: {{max_concurrent: 100, failure_tolerance: 5, concurrency_mode: soft, region_order: [{last}]}}"
    );
    company.write_manifest("recorder", &pace);
    company.write_manifest("rules", &format!("{pace}\ndepends_on: [recorder]"));
    let mut applying = company.cluster.start("apply rules.yaml recorder.yaml --output json");
    for set in ["recorder", "rules"] {
        applying.says(&format!("{set}: create")).await;
        company.finish(set).await;
    }
    assert_eq!(summary(&applying.end().await.exits(0).json()), format!("recorder CREATE {all}, rules CREATE {all}"));

    let waves = "waves:
- {name: canary, tags: {canary: 'yes'}, bake: 1s}\n- {name: sandbox, ous: [ou-sandbox]}\n- {name: dev, ous: [ou-dev]}
- {name: prod, ous: [ou-prod], approval: true}";
    company.write_manifest(
        "rules",
        &format!("{pace}\ndepends_on: [recorder]\nparameters: {{Value: v2, DelayMs: 200}}\n{waves}"),
    );
    let plan = &company.cluster.json("plan rules.yaml").await["plans"][0];
    assert_eq!(
        (column(&plan["groups"], "effect"), &plan["waves"][0]["count"]),
        ("UPDATE SKIP".into(), &company.everywhere(company.canaries).into())
    );
    let watcher = company.cluster.start("apply rules.yaml --operation-id v2 --output json");
    eventually("it is stored", async || company.cluster.run("operation show rules v2").await.code == Some(0)).await;
    assert_eq!(
        column(&company.cluster.json("apply rules.yaml --operation-id v2 --detach").await["operations"], "id"),
        "v2"
    );
    company.cluster.ok("operation show rules").await.says("100 at once");

    company
        .cluster
        .until("rules", |operation| operation.waves[2].counts.is_some_and(|dev| dev.running + dev.succeeded > 0))
        .await;
    company.worker.signal(Signal::KILL);
    company.cluster = company.cluster.crash_and_restart().await;
    company.worker = company.cluster.worker("next").await;
    let cluster = &company.cluster;
    cluster.until("rules", |operation| operation.waiting_for() == Wait::Approval).await;
    let waiting = &cluster.json(&format!("instances list rules --accounts {}", account(company.active()))).await[0];
    assert_eq!(
        (&waiting["detailed_status"], &waiting["status_reason"]),
        (&"SUCCEEDED".into(), &"on revision 1; waits for the wave prod".into())
    );

    cluster.ok("operation pause rules").await;
    cluster.ok("operation approve rules --wave prod").await;
    assert_eq!(company.count("rules --revision 1").await, company.everywhere(company.prod));
    cluster.ok("operation resume rules").await;
    company.finish("rules").await;
    assert_eq!(summary(&watcher.end().await.exits(0).json()), format!("rules UPDATE {all}"));
    assert_eq!(company.count("rules --revision 2 --status current").await, all);

    let removed = cluster.json(&format!("org remove {}", account(1))).await;
    let [rules, recorder] = [0, 1].map(|index| &removed["operations"][index]);
    assert_eq!(summary(&removed), format!("rules DELETE {0}, recorder DELETE {0}", company.regions.len()));
    let time = |text: &Json| humantime::parse_rfc3339(text.as_str().unwrap()).unwrap();
    assert!(time(&rules["end_time"]) <= time(&recorder["start_time"]));
}

#[tokio::test]
async fn a_bad_release_is_stopped_and_taken_back() {
    let company = Company::start().await;
    let (cluster, active, regions) = (&company.cluster, company.active(), &company.regions);
    company.write_manifest("app", "preferences: {max_concurrent: 100, concurrency_mode: soft}");
    cluster.ok("apply app.yaml --detach").await;
    company.finish("app").await;
    (1..=active).for_each(|number| cluster.write(cluster.place(number, &regions[0]).join("ready"), ""));
    let before = cluster.resources();

    company.worker.signal(Signal::STOP);
    cluster.ok("set update app -P Value=v2 -P Requires=ready --max-concurrent 100 --failure-tolerance 2 --operation-id v2 --detach").await;
    cluster.ok("set update app -P Value=v3 --detach").await;
    assert_eq!(cluster.json("operation show app").await["blocking_operation_id"], "v2");
    assert_eq!(cluster.json("operation stop app").await["status"], "STOPPED");
    company.worker.signal(Signal::CONT);
    let failed = cluster.run("operation watch app v2 --output json").await.exits(1).json();
    assert_eq!(
        (&failed["regions"][1]["counts"]["failed"], column(&failed["failure_causes"], "count")),
        (&3.into(), "3".into())
    );
    assert_eq!(
        (company.count("app --revision 2").await, company.count("app --revision 1").await),
        (active, company.everywhere(active) - active)
    );

    let touched = cluster.resources();
    assert_eq!(summary(&cluster.json("set rollback app").await), format!("app UPDATE {}", active + 3));
    for (path, inode) in cluster.resources() {
        assert!(inode == touched[&path] || touched[&path] != before[&path], "{path:?} had not left the first revision");
    }
    assert_eq!(company.count("app --status current").await, company.everywhere(active));
    cluster.ok("apply app.yaml").await.says("unchanged");

    let mut files = cluster.resources().into_keys();
    let (edited, updated) = (files.next().unwrap(), files.next().unwrap().with_file_name(".stack"));
    for (file, old, new) in
        [(edited, "default/default", "by hand"), (updated, r#""Value": "default""#, r#""Value": "direct""#)]
    {
        cluster.edit(file.to_str().unwrap(), old, new);
    }
    cluster
        .ok(&format!("set update app --drift-interval 1s --accounts {} --regions {}", account(active), regions[0]))
        .await;
    eventually("a check has begun", async || cluster.json("operation show app").await["action"] == "DETECT_DRIFT")
        .await;
    company.finish("app").await;
    assert_eq!(company.count("app --drift-status drifted").await, 2);

    let history = cluster.json("events app").await;
    let of_release =
        history.as_array().unwrap().iter().filter(|event| event["operation_id"] == "v2" && event["result"].is_object());
    assert_eq!(
        of_release.filter(|event| event["actor"] == "(admin)" && event["revision"] == 2).count() as u32,
        active + 3 + company.suspended
    );
}
