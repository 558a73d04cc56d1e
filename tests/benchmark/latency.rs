//! How long things take that someone waits for.

use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use stackfleet_proto::v1::StackSetSpec;

use crate::bench::{Bench, ROUNDS, admin, instances, median, values};
use crate::support::{Database, Desk, WORKER_TOKEN, accounts};

async fn seconds(work: impl Future) -> f64 {
    let start = Instant::now();
    work.await;
    start.elapsed().as_secs_f64()
}

pub async fn embedded() {
    let mut times = Vec::new();
    for _ in 0..2 * ROUNDS + 1 {
        let desk = Desk::new();
        desk.ok("init").await;
        times.push(seconds(desk.ok("apply baseline.yaml")).await);
    }
    println!("embedded: {:.2} s from start to exit", median(times));
}

pub async fn window(database: Database) -> String {
    let bench = Bench::start(database).await;
    let set = bench.new_set(100, StackSetSpec { parameters: values("DelayMs", "1000"), ..Default::default() }).await;
    let took = bench.create(instances(&set, 0..2_000, 1)).await.as_secs_f64();
    format!("2,000 tasks of 1 s, 100 at once, in {took:.2} s: {:.1}% over the ideal", (took / 20.0 - 1.0) * 100.0)
}

pub async fn plan(database: Database) -> String {
    let bench = Bench::start(database).await;
    let (cluster, regions) =
        (&bench.cluster, (0..17).map(|number| format!("region-{number}")).collect::<Vec<_>>().join(", "));
    cluster.ok("init").await;
    let rule = |numbers, env| {
        format!("- {{accounts: [{}], regions: [{regions}], parameters: {{Env: {env}}}}}\n", accounts(numbers))
    };
    let head = "name: app\ntemplate: baseline.template.yaml\ndriver: noop\ncapabilities: [CAPABILITY_NAMED_IAM]
parameters: {SecurityAccount: '999999999999', ExternalId: for-a-benchmark}
preferences: {max_concurrent: 1000, concurrency_mode: soft}\ntargets:\n";
    cluster.write("app.yaml", format!("{head}{}{}", rule(0..800, "dev"), rule(800..2_000, "prod")));
    cluster.ok("apply app.yaml").await;
    cluster.edit("baseline.template.yaml", "prod: {Days: 365}", "prod: {Days: 400}");
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(seconds(async { cluster.ok("plan app.yaml").await.says("34000 to update") }).await);
    }
    format!("34,000 instances in {:.2} s, from the command's start to its exit", median(times))
}

pub async fn recovery(database: Database) -> String {
    const LEASE_SECONDS: u32 = 10;
    let mut desk = Desk::new();
    desk.environment.insert("STACKFLEET_LEASE_SECONDS", LEASE_SECONDS.to_string());
    let mut bench = Bench::unstaffed(desk, database).await;
    let set = bench.new_set(1, StackSetSpec { parameters: values("DelayMs", "5"), ..Default::default() }).await;
    bench.client.create_stack_instances(admin(instances(&set, 0..100_000, 1))).await.unwrap();
    // Frozen for a moment, so that the worker takes the first.
    let (second, url) = bench.cluster.replica().await;
    let command = format!("worker --driver noop --server {},{url} --token {WORKER_TOKEN}", bench.cluster.url);
    second.signal(Signal::STOP);
    let mut worker = bench.cluster.start(&command);
    worker.says("connected name").await;
    second.signal(Signal::CONT);
    bench.cluster.url = url;

    let cluster = &bench.cluster;
    // A result or two may have been on their way.
    let until_work_flows = async || {
        let (killed, before) = (SystemTime::now(), cluster.until(&set, |_| true).await.counts.unwrap().succeeded);
        cluster.until(&set, |operation| operation.counts.unwrap().succeeded > before + 2).await;
        killed.elapsed().unwrap_or(Duration::ZERO).as_secs_f64()
    };
    cluster.server.signal(Signal::KILL);
    let replica = until_work_flows().await;
    worker.signal(Signal::KILL);
    let _next = cluster.start(&command);
    format!(
        "work flows {replica:.2} s after a replica is killed, and {:.1} s after a worker, with a lease of {LEASE_SECONDS} s",
        until_work_flows().await
    )
}
