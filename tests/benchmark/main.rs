//! Times rollouts through the release binary, in turn with the bare database.
//!
//! `cargo bench --bench rollouts` uses SQLite; under `tests/run --` it uses PostgreSQL as well.

mod floor;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

use std::time::Instant;

use stackfleet_proto::v1::*;

use crate::support::{Cluster, Database, account};

const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
struct Shape {
    instances: u32,
    window: u32,
}

const SHAPES: [Shape; 2] = [Shape { instances: 100_000, window: 1_000 }, Shape { instances: 1_000, window: 1 }];

fn create(set: &str, accounts: impl Iterator<Item = u32>) -> CreateStackInstancesRequest {
    let targets = Targets {
        accounts: accounts.map(account).collect(),
        regions: vec!["us-east-1".to_owned()],
        ..Default::default()
    };
    CreateStackInstancesRequest { stack_set: set.to_owned(), targets: Some(targets), ..Default::default() }
}

/// Instances per second, from submission to the durable end.
async fn rollout(cluster: &Cluster, Shape { instances, window }: Shape) -> f64 {
    let set = format!("set-{}", uuid::Uuid::new_v4());
    cluster
        .ok(&format!(
            "set create {set} --template template.yaml --driver noop --max-concurrent {window} --concurrency-mode soft"
        ))
        .await;
    let mut workers = ["a", "b"].map(|name| cluster.start(&format!("worker --driver noop --slots 500 --name {name}")));
    for worker in &mut workers {
        worker.says("connected name").await;
    }
    let (mut client, request) = (cluster.client().await, create(&set, 0..instances));
    let start = Instant::now();
    client.create_stack_instances(request).await.unwrap();
    let operation = cluster.until(&set, |operation| operation.end_time.is_some()).await;
    let took = start.elapsed();
    assert_eq!(operation.counts.unwrap().succeeded, instances);
    f64::from(instances) / took.as_secs_f64()
}

/// A serial rollout beside a set with a long queue, which no worker serves, and beside none.
async fn queue(database: Database) {
    const QUEUED: u32 = 10_000;
    let shape = SHAPES[1];
    for (kind, account_of) in [("all in conflict", (|_| 0) as fn(u32) -> u32), ("none in conflict", |number| number)] {
        let (busy, idle) = (Cluster::start(database).await, Cluster::start(database).await);
        busy.ok("set create held --template template.yaml --managed-execution").await;
        let (mut client, start) = (busy.client().await, Instant::now());
        for number in 0..QUEUED {
            client.create_stack_instances(create("held", [account_of(number)].into_iter())).await.unwrap();
        }
        let each = start.elapsed() / QUEUED;
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            with.push(rollout(&busy, shape).await);
            without.push(rollout(&idle, shape).await);
        }
        println!(
            "{database:?}, {QUEUED} queued, {kind}: {each:.1?} to submit each; {:.2} of the rate with no queue",
            median(with) / median(without)
        );
    }
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let postgres = std::env::var_os("STACKFLEET_TEST_POSTGRES").map(|_| Database::Postgres);
    if std::env::args().any(|argument| argument == "queue") {
        for database in [Database::Sqlite].into_iter().chain(postgres) {
            queue(database).await;
        }
        return;
    }
    println!("| Database | Instances | Window | Stackfleet, per second | Bare database, per second | Ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    for database in [Database::Sqlite].into_iter().chain(postgres) {
        for shape in SHAPES {
            let (mut ours, mut bare) = (Vec::new(), Vec::new());
            for _ in 0..ROUNDS {
                ours.push(rollout(&Cluster::start(database).await, shape).await);
                bare.push(floor::rate(database, shape).await);
            }
            let (ours, bare) = (median(ours), median(bare));
            println!(
                "| {database:?} | {} | {} | {ours:.0} | {bare:.0} | {:.2} |",
                shape.instances,
                shape.window,
                ours / bare
            );
        }
    }
}
