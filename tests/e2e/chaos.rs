//! Real replicas, workers and PostgreSQL are killed, frozen and restarted during overlapping operations.
//!
//! `STACKFLEET_CHAOS=200,50000` gives the least number of faults, and the number of instances.

use std::collections::HashMap;
use std::os::unix::fs::{MetadataExt, chown};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use sqlx::Connection;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::Instant;

use crate::support::scripted::{Call, Reply, serve};
use crate::support::{Desk, Process, accounts, eventually};

const REPLICAS: usize = 3;
const WORKERS: usize = 8;
const SETS: [&str; 2] = ["one", "two"];
const REGIONS: [&str; 2] = ["eu-west-1", "us-east-1"];
const STACK_TIME: Duration = Duration::from_millis(300);
const NOBODY: u32 = 65_534;

struct Stack {
    version: u32,
    token: String,
    done_at: Instant,
}

/// A CloudFormation that checks the promises.
#[derive(Default)]
struct Cloud {
    window: usize,
    stacks: HashMap<String, Stack>,
    /// When the changes end that have begun, by set and region.
    endings: HashMap<(String, String), Vec<Instant>>,
    changes: usize,
    violations: Vec<String>,
}

impl Cloud {
    fn answer(&mut self, call: &Call) -> Reply {
        let (name, now) = (call.field("StackName").trim_start_matches("id:"), Instant::now());
        let status = |stack: &Stack| if stack.done_at > now { "UPDATE_IN_PROGRESS" } else { "UPDATE_COMPLETE" };
        match (call.action.as_str(), self.stacks.get(name)) {
            ("AssumeRole", _) => crate::cloudformation::session(call, "2100-01-01T00:00:00Z"),
            ("DescribeStacks", None) => {
                Reply::Error(400, "ValidationError", format!("Stack with id {name} does not exist"))
            }
            ("DescribeStacks", Some(stack)) => Reply::Xml(format!(
                "<Stacks><member><StackId>id:{name}</StackId><StackStatus>{}</StackStatus></member></Stacks>",
                status(stack)
            )),
            ("DescribeStackEvents", Some(stack)) => Reply::Xml(format!(
                "<StackEvents><member><EventId>{1}{0}</EventId><StackId>id:{name}</StackId><StackName>{name}</StackName>
                <LogicalResourceId>{name}</LogicalResourceId><ResourceStatus>{0}</ResourceStatus>
                <ClientRequestToken>{1}</ClientRequestToken></member></StackEvents>",
                status(stack),
                stack.token
            )),
            ("CreateStack" | "UpdateStack", Some(stack)) if stack.token == call.field("ClientRequestToken") => {
                Reply::Error(400, "TokenAlreadyExistsException", "it has been sent".to_owned())
            }
            ("CreateStack" | "UpdateStack", _) => self.change(call, name, now),
            (action, _) if action.contains("/functions/") => {
                crate::cloudformation::lambda_error(404, "ResourceNotFoundException")
            }
            _ => Reply::Xml(String::new()),
        }
    }

    fn change(&mut self, call: &Call, name: &str, now: Instant) -> Reply {
        let version = call.field("Parameters.member.1.ParameterValue").parse().unwrap();
        let stack = Stack { version, token: call.field("ClientRequestToken").to_owned(), done_at: now + STACK_TIME };
        let before = self.stacks.insert(name.to_owned(), stack);
        if before.as_ref().map_or(0, |before| before.version) + 1 != version
            || before.is_some_and(|before| before.done_at > now)
        {
            self.violations
                .push(format!("version {version} of {name} came twice, out of order, or while the stack was busy"));
        }
        let (set, region) = (name.split('-').nth(1).unwrap(), call.header("authorization").split('/').nth(2).unwrap());
        let endings = self.endings.entry((set.to_owned(), region.to_owned())).or_default();
        endings.retain(|end| *end > now);
        endings.push(now + STACK_TIME);
        if endings.len() > self.window {
            self.violations.push(format!("{} stacks of {set} at once in {region}", endings.len()));
        }
        self.changes += 1;
        Reply::Xml(format!("<StackId>id:{name}</StackId>"))
    }
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// One of the test's own, because it is restarted.
struct Postgres {
    folder: TempDir,
    port: u16,
    process: Option<Process>,
}

impl Postgres {
    async fn create() -> Self {
        let mut postgres = Self { folder: TempDir::new().unwrap(), port: free_port(), process: None };
        // It refuses to run as root.
        if rustix::process::geteuid().is_root() {
            chown(&postgres.folder, Some(NOBODY), None).unwrap();
        }
        postgres.spawn("initdb", "-D data --username postgres --auth trust --no-sync").end().await.exits(0);
        postgres.restart().await;
        postgres
    }

    fn spawn(&self, program: &str, arguments: &str) -> Process {
        let owner = self.folder.path().metadata().unwrap().uid();
        Process::spawn(Command::new(program).args(arguments.split(' ')).current_dir(&self.folder).uid(owner))
    }

    fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// With no checkpoint, as after a crash.
    async fn restart(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal(Signal::QUIT);
            process.end().await;
        }
        self.process = Some(self.spawn("postgres", &format!("-D data -h 127.0.0.1 -p {} -k .", self.port)));
        eventually("PostgreSQL answers", async || sqlx::PgConnection::connect(&self.url()).await.is_ok()).await;
    }
}

impl Drop for Postgres {
    /// Killing it would leave its children running.
    fn drop(&mut self) {
        self.process.iter().for_each(|process| process.signal(Signal::QUIT));
    }
}

/// Processes that are started again whenever they end, as a supervisor would.
struct Fleet<'a> {
    desk: &'a Desk,
    /// Each with its command, and when it thaws if it is frozen.
    members: Vec<(String, Process, Option<Instant>)>,
}

impl Fleet<'_> {
    fn tend(&mut self) {
        for (command, process, thaw) in &mut self.members {
            if process.has_exited() {
                (*process, *thaw) = (self.desk.start(command), None);
            } else if thaw.take_if(|at| *at <= Instant::now()).is_some() {
                process.signal(Signal::CONT);
            }
        }
    }

    /// A worker is never frozen for longer than its lease plus a call's timeout. That gap is documented.
    fn strike(&mut self, random: &mut fastrand::Rng) {
        let index = if random.bool() { random.usize(..REPLICAS) } else { REPLICAS + random.usize(..WORKERS) };
        let (_, process, thaw) = &mut self.members[index];
        if random.bool() {
            process.signal(Signal::KILL);
        } else {
            process.signal(Signal::STOP);
            thaw.get_or_insert(Instant::now() + Duration::from_millis(random.u64(200..6_000)));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn every_instance_ends_current_and_no_promise_is_broken() {
    let size = std::env::var("STACKFLEET_CHAOS").unwrap_or_else(|_| "15,400".to_owned());
    let [least_faults, instances] = [0, 1].map(|index| size.split(',').nth(index).unwrap().parse::<usize>().unwrap());
    let (per_region, window) = (instances / SETS.len() / REGIONS.len(), (instances / 100).max(20));
    let cloud = Arc::new(Mutex::new(Cloud { window, ..Cloud::default() }));
    let (shared, mut postgres, mut desk) = (cloud.clone(), Postgres::create().await, Desk::new());
    let addresses: Vec<_> = (0..REPLICAS).map(|_| format!("127.0.0.1:{}", free_port())).collect();
    desk.environment.insert("AWS_ENDPOINT_URL", serve(move |call| shared.lock().unwrap().answer(call)).await);
    desk.environment.insert("STACKFLEET_SERVER", addresses.join(","));
    desk.write("template.yaml", "Parameters: {Version: {Type: Number}}\nResources: {Topic: {Type: AWS::SNS::Topic}}");
    desk.write("accounts.txt", accounts(1..=per_region as u32));

    let flags = format!("--database {} --no-auth --lease-seconds 4 --http-listen 127.0.0.1:0", postgres.url());
    let servers = addresses.iter().map(|address| format!("server {flags} --listen {address}"));
    let commands = servers.chain((0..WORKERS).map(|_| "worker --driver cloudformation".to_owned()));
    let mut fleet =
        Fleet { desk: &desk, members: commands.map(|command| (command.clone(), desk.start(&command), None)).collect() };
    eventually("a replica answers", async || desk.run("workers").await.code == Some(0)).await;
    let pace = format!("--max-concurrent {window} --concurrency-mode soft --region-concurrency parallel");
    for set in SETS {
        desk.ok(&format!("set create {set} --template template.yaml -P Version=1 --managed-execution {pace}")).await;
        for region in REGIONS {
            desk.ok(&format!("instances create {set} --accounts-file accounts.txt --regions {region} --detach")).await;
        }
        desk.ok(&format!("set update {set} -P Version=2 --detach")).await;
    }

    let (mut random, mut faults, mut busy_faults) = (fastrand::Rng::with_seed(1), 0, 0);
    let changes = || cloud.lock().unwrap().changes;
    while faults < least_faults {
        tokio::time::sleep(Duration::from_millis(random.u64(100..1_200))).await;
        fleet.tend();
        if faults % 10 == 5 {
            postgres.restart().await
        } else {
            fleet.strike(&mut random)
        }
        faults += 1;
        busy_faults += usize::from(changes() < 2 * instances);
    }
    let finishing = async {
        for set in SETS {
            let is_done = async || desk.run(&format!("operation show {set}")).await.stdout.contains("Took:");
            while !is_done().await {
                let before = changes();
                eventually("work goes on", async || changes() > before || is_done().await).await;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    let tending = async {
        loop {
            fleet.tend();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = finishing => {}
        _ = tending => {}
    }

    for set in SETS {
        let current = desk.json(&format!("instances list {set} --status current --revision 2")).await;
        assert_eq!(
            current.as_array().unwrap().len(),
            instances / SETS.len(),
            "{}",
            desk.run(&format!("operation show {set}")).await.stdout
        );
    }
    let cloud = cloud.lock().unwrap();
    println!(
        "{faults} faults, {busy_faults} of them with work left; {} changes to {} stacks",
        cloud.changes,
        cloud.stacks.len()
    );
    assert_eq!(cloud.violations, [""; 0]);
    assert_eq!((cloud.stacks.len(), cloud.changes), (instances, 2 * instances));
    assert!(busy_faults * 2 > faults, "most faults came too late to matter");
}
