//! Requests about the whole service: its workers, and the stream of its changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use futures::Stream;
use serde::{Deserialize, Serialize};
use stackfleet_domain::access::{Caller, Principal};
use stackfleet_domain::ids::{Digest, SetName};
use stackfleet_domain::refusal::Refusal;

use super::{Service, SetRef, standing};
use crate::error::{Error, Result};
use crate::store::events::{self, Event};
use crate::store::leases::{self, LeaseId};
use crate::store::results::{self, TargetResult};
use crate::store::sessions::{self, Session};
use crate::store::{instances, operations, sets, templates};

const EVENTS_PER_MESSAGE: usize = 500;
const PAUSE: Duration = Duration::from_millis(250);

/// A place in the event stream: the first row that has not been sent whole, and its last result that was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EventCursor(i64, u32);

pub(crate) struct EventView {
    pub event: Event,
    pub set: SetName,
    pub result: Option<TargetResult>,
    pub next: EventCursor,
}

struct Reader {
    service: Service,
    caller: Caller,
    only: Option<SetName>,
    cursor: Option<EventCursor>,
}

impl Service {
    pub async fn list_workers(&self) -> Result<Vec<Session>> {
        Ok(sessions::all(&mut self.store.read().await?).await?)
    }

    /// A worker may read only what a task that it holds needs.
    pub async fn template_for(&self, worker: &Principal, lease: LeaseId, digest: &Digest) -> Result<Option<String>> {
        let mut tx = self.store.read().await?;
        let refusal = || Refusal::NotPermitted("no task of this worker needs that template".to_owned());
        let lease = leases::get(&mut tx, lease).await?.filter(|lease| lease.worker.starts_with(&worker.worker_id("")));
        let lease = lease.ok_or_else(refusal)?;
        let instance = instances::by_keys(&mut tx, &[lease.target.instance]).await?.pop().ok_or_else(refusal)?;
        let (set, execution) = (
            operations::get(&mut tx, lease.operation).await?.set,
            operations::execution(&mut tx, lease.operation).await?,
        );
        let chosen = lease.values.and_then(|sent| sent.release).map(|release| release.revision);
        let revision = chosen.unwrap_or_else(|| execution.revision_for(&instance));
        let definition = match execution.draft.filter(|_| revision == execution.revision) {
            Some(draft) => draft,
            None => sets::definition(&mut tx, set, revision).await?,
        };
        if definition.template != *digest && !definition.environment.files.values().any(|file| file == digest) {
            Err(refusal())?;
        }
        Ok(templates::body(&mut tx, digest).await?)
    }

    /// Streams the events that the caller may see. The set in `only` need not exist yet.
    pub async fn watch_events(
        &self,
        caller: Caller,
        only: Option<SetRef>,
        cursor: Option<EventCursor>,
        follows: bool,
    ) -> Result<impl Stream<Item = Result<(Vec<EventView>, EventCursor)>> + use<>> {
        let mut tx = self.store.read().await?;
        standing(&mut tx, &caller).await?;
        let reader = Reader { service: self.clone(), caller, only: only.map(|set| set.name), cursor };
        Ok(futures::stream::try_unfold(reader, move |mut reader| async move {
            loop {
                match reader.read().await? {
                    Some(batch) => return Ok(Some((batch, reader))),
                    None if !follows => return Ok(None),
                    None => reader
                        .service
                        .stop
                        .run_until_cancelled(tokio::time::sleep(PAUSE))
                        .await
                        .ok_or(Error::ShuttingDown)?,
                }
            }
        }))
    }
}

impl Reader {
    /// `None` if there is nothing new. A batch is empty if nothing in it was for this caller.
    async fn read(&mut self) -> Result<Option<(Vec<EventView>, EventCursor)>> {
        let mut tx = self.service.store.read().await?;
        let (standing, oldest) = (standing(&mut tx, &self.caller).await?, events::last_pruned(&mut tx).await? + 1);
        let start = self.cursor.unwrap_or(EventCursor(oldest, 0));
        if start.0 < oldest {
            Err(Refusal::EventsExpired)?;
        }
        let (mut views, mut cursor, mut names) = (Vec::new(), start, HashMap::new());
        for event in events::from(&mut tx, start.0, EVENTS_PER_MESSAGE).await? {
            let name = match names.entry(event.set) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let set = sets::get(&mut tx, event.set).await?.set;
                    let is_wanted = self.only.as_ref().is_none_or(|only| *only == set.name);
                    place.insert((is_wanted && set.scope == standing.scope && standing.sees(&set)).then_some(set.name))
                }
            };
            cursor = EventCursor(event.id + 1, 0);
            let Some(set) = name.clone() else { continue };
            let Some((operation, (first, last))) = event.operation.zip(event.sequences) else {
                views.push(EventView { event, set, result: None, next: cursor });
                continue;
            };
            let sent = if event.id == start.0 { start.1.max(first - 1) } else { first - 1 };
            let most = (last.saturating_sub(sent) as usize).min(EVENTS_PER_MESSAGE);
            for result in results::recorded_after(&mut tx, operation, sent, None, most).await? {
                cursor = if result.sequence == last {
                    EventCursor(event.id + 1, 0)
                } else {
                    EventCursor(event.id, result.sequence)
                };
                views.push(EventView { event: event.clone(), set: set.clone(), result: Some(result), next: cursor });
            }
            if views.len() >= EVENTS_PER_MESSAGE {
                break;
            }
        }
        Ok((self.cursor.replace(cursor) != Some(cursor)).then_some((views, cursor)))
    }
}
