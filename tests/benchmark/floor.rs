//! The least that a durable rollout must write, with no scheduler, no workers and no gRPC.

use std::time::Instant;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};

use crate::bench::Shape;
use crate::support::{Database, Desk};

const SCHEMA: &str = "
    CREATE TABLE lease (task integer PRIMARY KEY);
    CREATE TABLE instance (id integer PRIMARY KEY, revision integer);
    CREATE TABLE result (task integer, outcome integer)";

/// One commit for each window: it settles the tasks of the last, and leases those of the next.
fn steps(Shape { instances, window }: Shape) -> impl Iterator<Item = AssertSqlSafe<String>> {
    (0..=instances).step_by(window as usize).map(move |first| {
        let end = instances.min(first + window);
        AssertSqlSafe(format!(
            "BEGIN;
             INSERT INTO instance SELECT task, 1 FROM lease;
             INSERT INTO result SELECT task, 0 FROM lease;
             DELETE FROM lease;
             WITH RECURSIVE tasks(task) AS (SELECT {first} UNION ALL SELECT task + 1 FROM tasks WHERE task < {end})
             INSERT INTO lease SELECT task FROM tasks WHERE task < {end};
             COMMIT"
        ))
    })
}

/// Instances per second.
pub async fn rate(database: Database, shape: Shape) -> f64 {
    macro_rules! timed {
        ($connection:expr) => {{
            $connection.execute(SCHEMA).await.unwrap();
            let start = Instant::now();
            for step in steps(shape) {
                $connection.execute(step).await.unwrap();
            }
            f64::from(shape.instances) / start.elapsed().as_secs_f64()
        }};
    }
    let desk = Desk::new();
    let url = database.create(&desk.path("")).await;
    if database == Database::Postgres {
        let mut connection = PgConnection::connect(&url).await.unwrap();
        return timed!(connection);
    }
    let mut connection = SqliteConnection::connect(&format!("{url}?mode=rwc")).await.unwrap();
    connection.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").await.unwrap();
    timed!(connection)
}
