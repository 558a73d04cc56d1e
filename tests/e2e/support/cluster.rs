//! A server process on a database of its own, and a desk whose commands use it.

use std::ops::Deref;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use stackfleet_proto::v1::stack_set_service_client::StackSetServiceClient;
use stackfleet_proto::v1::{Operation, WatchOperationRequest};
use tonic::transport::Channel;

use super::{Desk, ORGANIZATION, Process};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Sqlite,
    Postgres,
}

pub struct Cluster {
    pub server: Process,
    pub desk: Desk,
    pub database_url: String,
    pub url: String,
    pub http_url: String,
}

impl Deref for Cluster {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

impl Database {
    pub async fn create(self, desk: &Desk) -> String {
        if self == Self::Sqlite {
            return format!("sqlite://{}", desk.path("server.db").display());
        }
        let url = std::env::var("STACKFLEET_TEST_POSTGRES").expect("STACKFLEET_TEST_POSTGRES, which tests/run sets");
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&url).await.unwrap();
        connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        format!("{}/{name}", url.rsplit_once('/').unwrap().0)
    }
}

fn serve(desk: &Desk, database_url: &str, listen: &str) -> Process {
    let flags = "--http-listen 127.0.0.1:0 --default-driver local --no-auth --output json";
    desk.start(&format!("server --database {database_url} --listen {listen} {flags}"))
}

impl Cluster {
    pub async fn start(database: Database) -> Self {
        Self::start_at(Desk::new(), database).await
    }

    pub async fn start_at(mut desk: Desk, database: Database) -> Self {
        let database_url = database.create(&desk).await;
        let mut server = serve(&desk, &database_url, "127.0.0.1:0");
        let addresses = server.announces().await;
        let [url, http_url] = ["grpc", "http"].map(|name| addresses[name].as_str().unwrap().to_owned());
        desk.environment.insert("STACKFLEET_SERVER", url.clone());
        Self { server, desk, database_url, url, http_url }
    }

    /// With a set `app` of the desk's template.
    pub async fn with_set(database: Database) -> Self {
        let cluster = Self::start(database).await;
        cluster.ok("set create app --template template.yaml").await;
        cluster
    }

    /// With [`ORGANIZATION`] imported from `org.yaml`, and a worker.
    pub async fn with_organization(database: Database) -> (Self, Process) {
        let cluster = Self::start(database).await;
        cluster.write("org.yaml", ORGANIZATION);
        cluster.ok("org import org.yaml").await;
        let worker = cluster.worker("worker").await;
        (cluster, worker)
    }

    /// Whose commands and workers take `url` for AWS.
    pub async fn with_cloud(url: &str) -> Self {
        let mut desk = Desk::new();
        desk.environment.extend([
            ("AWS_ENDPOINT_URL", url.to_owned()),
            ("STACKFLEET_LEASE_SECONDS", "4".to_owned()),
            ("STACKFLEET_ALLOW_URL", "s3://shared".to_owned()),
        ]);
        Self::start_at(desk, Database::Sqlite).await
    }

    /// Kills the server, and starts another at the same address.
    pub async fn crash_and_restart(mut self) -> Self {
        self.server.signal(rustix::process::Signal::KILL);
        self.server.end().await;
        self.server = serve(&self.desk, &self.database_url, self.url.trim_start_matches("http://"));
        self.server.announces().await;
        self
    }

    /// Returns once it is connected.
    pub async fn worker(&self, name: &str) -> Process {
        let mut worker = self.desk.start(&format!("worker --driver cloudformation,heat,local,noop --name {name}"));
        worker.says("connected name").await;
        worker
    }

    pub async fn channel(&self) -> Channel {
        Channel::from_shared(self.url.clone()).unwrap().connect().await.unwrap()
    }

    pub async fn client(&self) -> StackSetServiceClient<Channel> {
        StackSetServiceClient::new(self.channel().await)
    }

    /// Watches the set's latest operation until `holds`.
    pub async fn until(&self, set: &str, holds: impl Fn(&Operation) -> bool) -> Operation {
        let request = WatchOperationRequest { stack_set: set.to_owned(), failures_only: true, ..Default::default() };
        let mut stream = self.client().await.watch_operation(request).await.unwrap().into_inner();
        loop {
            let operation = stream.message().await.unwrap().expect("the operation ended first").operation.unwrap();
            if holds(&operation) {
                return operation;
            }
        }
    }
}
