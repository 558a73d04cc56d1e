//! Follows an operation by reading the store, so that any replica can serve and resume a watch.

use std::time::Duration;

use futures::Stream;
use serde::{Deserialize, Serialize};
use stackfleet_domain::ids::{OperationId, OperationKey};
use stackfleet_domain::instance::ResultStatus;
use stackfleet_domain::refusal::Refusal;
use tokio::sync::watch;

use super::operations::{find, view};
use super::{OperationView, Service, SetRef};
use crate::error::{Error, Result};
use crate::store::operations;
use crate::store::results::{self, TargetResult};
use crate::store::sets::StoredSet;
use crate::store::stack_events::{self, StackEvent};

/// A watch looks this often while things change, and ever less often while they do not.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const RESULTS_PER_MESSAGE: usize = 500;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct WatchCursor {
    operation: OperationKey,
    /// The sequence number of the last result that was sent.
    result: u32,
    /// The id of the last stack event that was sent.
    event: i64,
}

pub(crate) struct Progress {
    pub operation: OperationView,
    pub results: Vec<TargetResult>,
    pub events: Vec<StackEvent>,
    pub cursor: WatchCursor,
}

struct Watch {
    service: Service,
    set: StoredSet,
    cursor: WatchCursor,
    only: Option<ResultStatus>,
    wants_events: bool,
    endings: watch::Receiver<()>,
    /// The operation as it was last sent, or `None` while there is known to be more to send.
    sent: Option<OperationView>,
}

impl Service {
    pub async fn watch(
        &self,
        set: &SetRef,
        id: Option<&OperationId>,
        cursor: Option<WatchCursor>,
        only: Option<ResultStatus>,
        wants_events: bool,
    ) -> Result<impl Stream<Item = Result<Progress>> + use<>> {
        let (set, operation) = find(&mut self.store.read().await?, set, id).await?;
        let cursor = cursor.unwrap_or(WatchCursor { operation: operation.key, result: 0, event: 0 });
        if cursor.operation != operation.key {
            Err(Refusal::invalid("resume_token", "it belongs to another operation"))?;
        }
        let watch = Watch {
            service: self.clone(),
            set,
            cursor,
            only,
            wants_events,
            endings: self.scheduler.endings(),
            sent: None,
        };
        Ok(futures::stream::try_unfold(watch, |mut watch| async {
            Ok(watch.next().await?.map(|progress| (progress, watch)))
        }))
    }
}

fn failures(view: &OperationView) -> u32 {
    view.operation.rollout.as_ref().map_or(0, |rollout| rollout.counts(rollout.lanes()).failed)
}

impl Watch {
    async fn next(&mut self) -> Result<Option<Progress>> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            match &self.sent {
                Some(sent) if sent.operation.status.has_ended() => return Ok(None),
                Some(_) => tokio::select! {
                    () = self.service.stop.cancelled() => return Err(Error::ShuttingDown),
                    () = tokio::time::sleep(pause) => pause = (pause * 2).min(LONGEST_PAUSE),
                    _ = self.endings.changed() => {}
                },
                None => {}
            }
            if let Some(progress) = self.service.store.clone().host(self.look()).await? {
                return Ok(Some(progress));
            }
        }
    }

    async fn look(&mut self) -> Result<Option<Progress>> {
        let WatchCursor { operation: key, result: sequence, event } = self.cursor;
        let mut tx = self.service.store.read().await?;
        let operation = operations::get(&mut tx, key).await?;
        let operation = view(&mut tx, &self.set, operation).await?;
        let events = if self.wants_events {
            stack_events::after(&mut tx, key, event, RESULTS_PER_MESSAGE).await?
        } else {
            Vec::new()
        };
        if self.sent.as_ref() == Some(&operation) && events.is_empty() {
            return Ok(None);
        }
        // A query for failures passes over every other result, so skip it unless the count of failures has changed.
        let has_none =
            self.only == Some(ResultStatus::Failed) && failures(&operation) == self.sent.as_ref().map_or(0, failures);
        let results = match has_none {
            true => Vec::new(),
            false => results::recorded_after(&mut tx, key, sequence, self.only, RESULTS_PER_MESSAGE).await?,
        };
        let cut_off_at = results.last().filter(|_| results.len() == RESULTS_PER_MESSAGE).map(|last| last.sequence);
        let recorded = operation.operation.rollout.as_ref().map_or(0, |rollout| rollout.finished());
        self.cursor.result = cut_off_at.unwrap_or(recorded);
        self.cursor.event = events.last().map_or(event, |last| last.id);
        self.sent = (cut_off_at.is_none() && events.len() < RESULTS_PER_MESSAGE).then(|| operation.clone());
        Ok(Some(Progress { operation, results, events, cursor: self.cursor }))
    }
}
