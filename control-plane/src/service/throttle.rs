//! Keeps a flood of requests from holding up the scheduler, or those who only want to look or to stop.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::store::READERS;

/// How many submissions run at once. The write lock is granted in order, so a step waits for at most this many.
const SUBMISSIONS: usize = 32;
/// How many dry runs run at once. Each holds a read connection for a time that grows with the size of its set.
const PLANS: usize = READERS as usize / 2;

pub(crate) struct Throttle {
    submissions: Semaphore,
    plans: Semaphore,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { submissions: Semaphore::new(SUBMISSIONS), plans: Semaphore::new(PLANS) }
    }
}

impl Throttle {
    pub(super) async fn turn(&self, is_dry_run: bool) -> SemaphorePermit<'_> {
        let line = if is_dry_run { &self.plans } else { &self.submissions };
        line.acquire().await.expect("it is never closed")
    }
}
