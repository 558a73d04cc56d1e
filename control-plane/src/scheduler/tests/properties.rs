//! Random histories through the real service, scheduler and store, checked against plain models.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use stackfleet_domain::access::PermissionModel;
use stackfleet_domain::ids::{AccountId, MalformedId, Region};
use stackfleet_domain::instance::{Instance, InstanceStatus, Outcome};
use stackfleet_domain::operation::{Change, MAX_RUNNING_PER_SET, OperationStatus};
use stackfleet_domain::organization::{AccountStatus, Member, OrganizationChange, Snapshot, Unit};
use stackfleet_domain::set::{AutoDeployment, SetPatch, TargetRule};
use stackfleet_domain::targets::{Audience, TargetSpec};
use stackfleet_domain::values::{Tags, Value};

use super::rig::{Rig, account, caller, failure, set, success};
use crate::scheduler::{FromWorker, Task};
use crate::store::sessions::SessionId;
use crate::store::test_databases::{Database, on_both_databases};
use crate::store::testing::TestStore;

const REGIONS: [&str; 2] = ["a", "b"];
const ACCOUNTS: u32 = 5;

/// One worker, whose tasks end when the test says so.
struct Crew {
    session: SessionId,
    tasks: Vec<Task>,
}

impl Crew {
    async fn new(rig: &mut Rig) -> Self {
        rig.slots = 1_000;
        Self { session: rig.connect("worker", &[]).await, tasks: Vec::new() }
    }

    /// Returns false if there was none.
    async fn finish_one(&mut self, rig: &mut Rig, random: &mut Rng, outcome: Outcome) -> bool {
        self.tasks.extend(rig.tasks(self.session));
        let Some(index) = random.choice(0..self.tasks.len()) else { return false };
        rig.report(self.session, &self.tasks.swap_remove(index), outcome).await;
        true
    }

    async fn finish_all(&mut self, rig: &mut Rig) {
        loop {
            self.tasks.extend(rig.tasks(self.session));
            if self.tasks.is_empty() {
                assert!(
                    rig.service.list_unfinished(&caller(), None, None, 1).await.unwrap().items.is_empty(),
                    "one is stuck"
                );
                return;
            }
            rig.send(
                self.session,
                FromWorker::Reports(self.tasks.drain(..).map(|task| (task.lease, success())).collect()),
            )
            .await;
        }
    }
}

fn id<T: std::str::FromStr<Err = MalformedId>>(text: &str) -> T {
    text.parse().unwrap()
}

fn managed() -> SetPatch {
    SetPatch { managed_execution: Some(true), ..SetPatch::default() }
}

/// The pairs that it touches, or `None` for the whole set.
fn random_change(random: &mut Rng) -> (Change, Option<BTreeSet<(AccountId, Region)>>) {
    let pairs: BTreeSet<_> =
        (0..random.usize(1..4)).map(|_| (account(random.u32(..ACCOUNTS)), id(REGIONS[random.usize(..2)]))).collect();
    let targets = TargetSpec { instances: pairs.iter().cloned().collect(), ..TargetSpec::default() };
    match random.u8(..12) {
        0 => (Change::UpdateSet { patch: SetPatch::default(), targets: None }, None),
        1 => (Change::DetectDrift, None),
        2..5 => (Change::DeleteInstances { targets, retain_stacks: false }, Some(pairs)),
        _ => (Change::CreateInstances { targets, overrides: None }, Some(pairs)),
    }
}

/// The root has the units x, y and z, and x has the unit xa.
const UNITS: [(&str, &str); 4] = [("ou-x", "r-r"), ("ou-xa", "ou-x"), ("ou-y", "r-r"), ("ou-z", "r-r")];

fn import(members: &BTreeMap<u32, Member>) -> OrganizationChange {
    OrganizationChange::Import(Snapshot {
        management: account(999),
        root: id("r-r"),
        units: UNITS
            .iter()
            .map(|(unit, parent)| (id(unit), Unit { name: String::new(), parent: id(parent) }))
            .collect(),
        accounts: members.iter().map(|(number, member)| (account(*number), member.clone())).collect(),
        delegates: None,
    })
}

fn random_member(random: &mut Rng) -> Member {
    Member {
        name: String::new(),
        parent: id(UNITS[random.usize(..UNITS.len())].0),
        status: if random.u8(..4) == 0 { AccountStatus::Suspended } else { AccountStatus::Active },
        tags: Tags::from_iter(random.bool().then(|| ("tier".to_owned(), "web".to_owned()))),
    }
}

/// A set that follows a manifest, and one that depends on it and was deployed to units.
async fn deploy_followers(rig: &mut Rig) {
    let under = |unit| Audience { units: vec![id(unit)], ..Audience::default() };
    let rule = |unit, regions: &[&str]| TargetRule {
        audience: under(unit),
        regions: regions.iter().map(|name| id(name)).collect(),
        ..TargetRule::default()
    };
    let prod = [("Env".to_owned(), Value::new("prod".to_owned()))].into_iter().collect();
    let rules = vec![
        TargetRule { exclude: vec![account(0)], ..rule("ou-x", &["a"]) },
        TargetRule { values: prod, tags: [("tier".to_owned(), "web".to_owned())].into(), ..rule("ou-xa", &REGIONS) },
        rule("ou-y", &["b"]),
    ];
    rig.apply("manifest", managed(), rules).await;

    let patch = SetPatch {
        permission_model: Some(PermissionModel::ServiceManaged),
        auto_deployment: Some(AutoDeployment { is_enabled: true, retain_stacks: false }),
        depends_on: Some(vec!["manifest".to_owned()]),
        ..SetPatch::default()
    };
    rig.apply("units", patch, Vec::new()).await;
    for unit in ["ou-x", "ou-y"] {
        let targets = TargetSpec { audience: under(unit), regions: vec![id("a")], ..TargetSpec::default() };
        rig.submit("units", Change::CreateInstances { targets, overrides: None }).await;
    }
}

/// What [`deploy_followers`] calls for, as lines of set, account, region and value.
fn called_for(members: &BTreeMap<u32, Member>) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (&number, member) in members {
        let places: &[&str] = match (member.parent.as_str(), member.tags.is_empty()) {
            ("ou-xa", false) => &["a prod", "b prod"],
            ("ou-x" | "ou-xa", _) => &["a dev"],
            ("ou-y", _) => &["b dev"],
            _ => continue,
        };
        lines
            .extend(places.iter().filter(|_| number != 0).map(|place| format!("manifest {} {place}", account(number))));
        lines.insert(format!("units {} a dev", account(number)));
    }
    lines
}

async fn deployed(rig: &Rig) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for name in ["manifest", "units"] {
        for view in rig.service.list_instances(&set(name), Default::default(), None, 100).await.unwrap().items {
            let Instance { account, region, state, holding, .. } = view.instance;
            assert_eq!(state.status, InstanceStatus::Current, "{name} {account} {region}: {state:?}");
            lines.insert(format!(
                "{name} {account} {region} {}",
                holding.exactly().unwrap().values.merged().iter().next().map_or("dev", |(_, value)| value.reveal())
            ));
        }
    }
    lines
}

on_both_databases!(
    conflicting_operations_never_overlap_or_overtake_and_others_never_wait,
    any_history_of_the_organization_ends_with_what_the_rules_call_for,
    operations_beyond_a_sets_share_wait_for_room
);

async fn conflicting_operations_never_overlap_or_overtake_and_others_never_wait(database: Database) {
    let store = TestStore::new(database).await;
    let mut rig = Rig::new(&store);
    let mut crew = Crew::new(&mut rig).await;
    for seed in 0..12 {
        let (name, mut random, mut touched) = (format!("set-{seed}"), Rng::with_seed(seed), BTreeMap::new());
        rig.apply(&name, managed(), Vec::new()).await;
        for _ in 0..50 {
            if random.u8(..5) < 2 {
                let (change, pairs) = random_change(&mut random);
                touched.insert(rig.submit(&name, change).await, pairs);
            } else {
                let outcome = if random.u8(..8) == 0 { failure() } else { success() };
                crew.finish_one(&mut rig, &mut random, outcome).await;
            }
            let unfinished = rig.service.list_unfinished(&caller(), None, None, 100).await.unwrap().items;
            for (index, view) in unfinished.iter().enumerate() {
                let pairs_of = |view: &crate::service::OperationView| touched[&view.operation.id].as_ref();
                let conflicts = |earlier| {
                    pairs_of(view).zip(pairs_of(earlier)).is_none_or(|(ours, theirs)| !ours.is_disjoint(theirs))
                };
                let must_wait = unfinished[index + 1..].iter().any(conflicts);
                assert_eq!(view.operation.status == OperationStatus::Queued, must_wait, "seed {seed}");
            }
        }
        crew.finish_all(&mut rig).await;
    }
}

async fn any_history_of_the_organization_ends_with_what_the_rules_call_for(database: Database) {
    let store = TestStore::new(database).await;
    let mut rig = Rig::new(&store);
    let mut crew = Crew::new(&mut rig).await;
    let mut members = BTreeMap::new();
    rig.reorganize(import(&members)).await;
    deploy_followers(&mut rig).await;
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        for _ in 0..8 {
            for _ in 0..random.usize(1..3) {
                let number = random.u32(..ACCOUNTS);
                if random.u8(..5) == 0 {
                    members.remove(&number)
                } else {
                    members.insert(number, random_member(&mut random))
                };
            }
            rig.reorganize(import(&members)).await;
            while random.bool() && crew.finish_one(&mut rig, &mut random, success()).await {}
        }
        // Nothing can be done in a suspended account, so the rules are met only once none is.
        members.values_mut().for_each(|member| member.status = AccountStatus::Active);
        rig.reorganize(import(&members)).await;
        crew.finish_all(&mut rig).await;
        assert_eq!(deployed(&rig).await, called_for(&members), "seed {seed}");
    }
}

async fn operations_beyond_a_sets_share_wait_for_room(database: Database) {
    let store = TestStore::new(database).await;
    let mut rig = Rig::new(&store);
    let mut crew = Crew::new(&mut rig).await;
    rig.apply("set", managed(), Vec::new()).await;
    for number in 0..MAX_RUNNING_PER_SET as u32 + 5 {
        let targets = TargetSpec { instances: vec![(account(number), id("a"))], ..TargetSpec::default() };
        rig.submit("set", Change::CreateInstances { targets, overrides: None }).await;
    }
    crew.tasks = rig.tasks(crew.session);
    assert_eq!(crew.tasks.len(), MAX_RUNNING_PER_SET);
    crew.finish_all(&mut rig).await;
}
