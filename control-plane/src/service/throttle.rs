//! Keeps a flood of requests from holding up the scheduler, or those who only want to look or to stop.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::store::READERS;

/// The write lock goes round in order, so a step waits for at most this many submissions.
const SUBMISSIONS: usize = 32;
/// Each keeps a connection for as long as its set is large.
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
