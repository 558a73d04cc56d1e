//! Runs one test on both databases, each time in a database of its own.

use std::str::FromStr;

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;

use super::Store;

pub async fn sqlite() -> (Store, TempDir) {
    let directory = TempDir::new().unwrap();
    let store = Store::open(&format!("sqlite://{}/test.db", directory.path().display()), None).await.unwrap();
    (store, directory)
}

pub async fn postgres() -> Store {
    let url = std::env::var("STACKFLEET_TEST_POSTGRES").expect("STACKFLEET_TEST_POSTGRES, which tests/run sets");
    let options = PgConnectOptions::from_str(&url).unwrap();
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    let mut connection = PgConnection::connect_with(&options).await.unwrap();
    connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
    Store::open(&format!("{}/{name}", url.rsplit_once('/').unwrap().0), None).await.unwrap()
}

/// Makes two tests of each `async fn name(store: Store)`.
macro_rules! on_both_databases {
    ($(async fn $name:ident($store:ident: Store) $body:block)*) => {$(
        async fn $name($store: $crate::store::Store) $body

        mod $name {
            #[tokio::test]
            async fn sqlite() {
                let (store, _directory) = $crate::store::testing::sqlite().await;
                super::$name(store).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: use tests/run"]
            async fn postgres() {
                super::$name($crate::store::testing::postgres().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;
