//! Runs one test on both databases. The end-to-end tests include this file too, so it uses nothing of its crate.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    /// The URL of a new, empty database. SQLite's file goes into `folder`.
    pub async fn create(self, folder: &Path) -> String {
        if self == Self::Sqlite {
            return format!("sqlite://{}", folder.join("server.db").display());
        }
        let url = std::env::var("STACKFLEET_TEST_POSTGRES").expect("STACKFLEET_TEST_POSTGRES, which tests/run sets");
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&url).await.unwrap();
        connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        format!("{}/{name}", url.rsplit_once('/').unwrap().0)
    }
}

/// Makes two tests of each named function, which takes a [`Database`]. The functions stand outside the macro, where
/// rustfmt formats them. The calling module must import `Database`.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(super::Database::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: use tests/run"]
            async fn postgres() {
                super::$name(super::Database::Postgres).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;
