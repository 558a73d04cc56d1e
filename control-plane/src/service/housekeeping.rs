//! What every replica does by the clock. The write lock keeps two from doing the same thing.

use std::time::Duration;

use tokio::time::Instant;

use super::Service;
use crate::clock;
use crate::error::Result;
use crate::store::history;

const BRIEFLY: Duration = Duration::from_secs(1);
const PRUNING: Duration = Duration::from_secs(60);

/// Does `chore` again and again. One that fails is simply tried again.
async fn every<F: Future<Output = Result<()>>>(pause: Duration, name: &str, chore: impl Fn() -> F) {
    let mut has_failed = false;
    loop {
        tokio::time::sleep(pause).await;
        let result = chore().await;
        if let (Err(error), false) = (&result, has_failed) {
            tracing::warn!(%error, "cannot {name}");
        }
        has_failed = result.is_err();
    }
}

impl Service {
    /// Never ends. With no `retention`, history is kept for good.
    pub async fn keep_house(self, retention: Option<Duration>) {
        let pruning = async {
            let Some(retention) = retention else { return };
            every(PRUNING.min(retention), "prune history", || self.prune(retention)).await;
        };
        tokio::join!(pruning, every(BRIEFLY, "read the credentials", || self.gate.note_ended()));
    }

    async fn prune(&self, retention: Duration) -> Result<()> {
        loop {
            let start = Instant::now();
            let mut tx = self.store.write().await?;
            if !history::prune(&mut tx, clock::now().minus(retention)).await? {
                return Ok(());
            }
            tx.commit().await?;
            // Rollouts keep most of the write lock.
            tokio::time::sleep(3 * start.elapsed()).await;
        }
    }
}
