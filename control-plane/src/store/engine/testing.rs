//! A store for one test, on a database of its own.

use std::ops::Deref;

use tempfile::TempDir;

use super::Store;
use super::test_databases::Database;

pub(crate) struct TestStore {
    store: Store,
    pub folder: TempDir,
}

impl TestStore {
    pub async fn new(database: Database) -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::open(&database.create(folder.path()).await, None).await.unwrap(), folder }
    }
}

impl Deref for TestStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
