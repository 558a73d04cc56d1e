//! Connections and transactions: the part of the store that knows which database it talks to.

use std::os::unix::fs::OpenOptionsExt;
use std::str::FromStr;
use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Connection, Executor, PgConnection, Pool, Postgres, Sqlite};

use super::{Result, StoreError};

const READERS: u32 = 8;
/// How long to wait for a connection or for the write lock before giving up on a request.
const PATIENCE: Duration = Duration::from_secs(30);

/// The lock is taken in its own statement, so that the next one sees what its last holder wrote.
const POSTGRES_BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7450, 1)";

/// A frozen replica must not keep the write lock. And every statement of a step has an index to
/// use, which a plan made while the tables were small would otherwise ignore once they are large.
const POSTGRES_WRITER_SETTINGS: &str = "
    SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";

/// The writer is a pool of one, which queues this replica's writes fairly and reconnects.
#[derive(Clone)]
pub(crate) enum Store {
    Sqlite { writer: Pool<Sqlite>, readers: Pool<Sqlite> },
    Postgres { writer: Pool<Postgres>, readers: Pool<Postgres> },
}

/// Rolls back when dropped.
pub(crate) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

fn pool<D: sqlx::Database>(connections: u32) -> PoolOptions<D> {
    PoolOptions::new().max_connections(connections).acquire_timeout(PATIENCE)
}

impl Store {
    /// Connects, and creates or migrates the schema.
    pub async fn open(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", path))
                if path.contains(":memory:") || path.contains("mode=memory") || path.trim_matches('/').is_empty() =>
            {
                Err(StoreError::InMemory)
            }
            Some(("sqlite", _)) => Self::open_sqlite(SqliteConnectOptions::from_str(url)?).await,
            Some(("postgres" | "postgresql", _)) => Self::open_postgres(PgConnectOptions::from_str(url)?).await,
            _ => Err(StoreError::UnknownScheme),
        }
    }

    async fn open_sqlite(options: SqliteConnectOptions) -> Result<Self> {
        // It holds parameter values. Its log gets the same mode, and SQLite reports what goes wrong here.
        let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(options.get_filename());
        let options =
            options.synchronous(SqliteSynchronous::Full).busy_timeout(PATIENCE).pragma("temp_store", "memory");
        let writing =
            options.clone().create_if_missing(true).journal_mode(SqliteJournalMode::Wal).pragma("cache_size", "-32768");
        let writer = pool(1).test_before_acquire(false).connect_with(writing).await?;
        sqlx::migrate!("migrations/sqlite").run(&writer).await?;
        let readers = pool(READERS).test_before_acquire(false).connect_lazy_with(options.pragma("query_only", "on"));
        Ok(Self::Sqlite { writer, readers })
    }

    pub(super) async fn open_postgres(options: PgConnectOptions) -> Result<Self> {
        // A pool would retry a refused connection in silence, and then blame itself.
        let mut connection = PgConnection::connect_with(&options).await?;
        sqlx::migrate!("migrations/postgres").run_direct(None, &mut connection, false).await?;
        connection.close().await?;
        let writer = pool::<Postgres>(1)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async { connection.execute(POSTGRES_WRITER_SETTINGS).await.map(drop) })
            })
            .connect_lazy_with(options.clone());
        Ok(Self::Postgres { writer, readers: pool(READERS).connect_lazy_with(options) })
    }

    /// Waits for the write lock.
    pub async fn write(&self) -> Result<Transaction> {
        Ok(match self {
            // A deferred transaction would fail at its first write if another had written meanwhile.
            Self::Sqlite { writer, .. } => Transaction::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?),
            Self::Postgres { writer, .. } => Transaction::Postgres(writer.begin_with(POSTGRES_BEGIN_WRITE).await?),
        })
    }

    /// One consistent snapshot. It holds up no writer.
    pub async fn read(&self) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite { readers, .. } => Transaction::Sqlite(readers.begin().await?),
            Self::Postgres { readers, .. } => {
                Transaction::Postgres(readers.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
            }
        })
    }

    pub async fn close(&self) {
        match self {
            // The writer goes last, so that it can fold the write-ahead log into the file.
            Self::Sqlite { writer, readers } => {
                readers.close().await;
                writer.close().await;
            }
            Self::Postgres { writer, readers } => {
                readers.close().await;
                writer.close().await;
            }
        }
    }
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        Ok(match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => transaction.commit().await,
        }?)
    }
}
