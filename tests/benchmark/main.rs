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

/// Instances per second, from submission to the durable end.
async fn rollout(database: Database, Shape { instances, window }: Shape) -> f64 {
    let cluster = Cluster::start(database).await;
    cluster.ok("set create app --template template.yaml --driver noop").await;
    let mut workers = ["a", "b"].map(|name| cluster.start(&format!("worker --driver noop --slots 500 --name {name}")));
    for worker in &mut workers {
        worker.says("connected name").await;
    }
    let preferences = Preferences {
        max_concurrent_count: Some(window),
        concurrency_mode: ConcurrencyMode::Soft.into(),
        ..Default::default()
    };
    let request = CreateStackInstancesRequest {
        stack_set: "app".to_owned(),
        targets: Some(Targets {
            accounts: (0..instances).map(account).collect(),
            regions: vec!["us-east-1".to_owned()],
        }),
        options: Some(OperationOptions { preferences: Some(preferences), ..Default::default() }),
        ..Default::default()
    };
    let mut client = cluster.client().await;
    let start = Instant::now();
    client.create_stack_instances(request).await.unwrap();
    let operation = cluster.until("app", |operation| operation.end_time.is_some()).await;
    let took = start.elapsed();
    assert_eq!(operation.counts.unwrap().succeeded, instances);
    f64::from(instances) / took.as_secs_f64()
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let postgres = std::env::var_os("STACKFLEET_TEST_POSTGRES").map(|_| Database::Postgres);
    println!("| Database | Instances | Window | Stackfleet, per second | Bare database, per second | Ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    for database in [Database::Sqlite].into_iter().chain(postgres) {
        for shape in SHAPES {
            let (mut ours, mut bare) = (Vec::new(), Vec::new());
            for _ in 0..ROUNDS {
                ours.push(rollout(database, shape).await);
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
