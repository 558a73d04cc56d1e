//! `FleetService`.

use futures::TryStreamExt;
use stackfleet_proto::v1::fleet_service_server::FleetService;
use stackfleet_proto::v1::*;
use tonic::Request;

use super::enums::Wire;
use super::{Grpc, Replies, Reply, decode, encode, open, reply};
use crate::api::cursor;
use crate::service::{EventCursor, EventView};
use crate::store::sessions::Session;

#[tonic::async_trait]
impl FleetService for Grpc {
    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        reply(async {
            Ok(ListWorkersResponse { workers: self.0.list_workers().await?.into_iter().map(worker).collect() })
        })
        .await
    }

    type WatchEventsStream = Replies<WatchEventsResponse>;

    async fn watch_events(&self, request: Request<WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        let (request, origin) = open(request);
        reply(async {
            let caller = decode::caller(&origin, request.scope.clone())?;
            let set = (!request.stack_set.is_empty())
                .then(|| decode::set(&origin, request.scope, &request.stack_set))
                .transpose()?;
            let cursor = cursor::decode("resume_token", &request.resume_token)?;
            let message = |(events, cursor): (Vec<EventView>, EventCursor)| WatchEventsResponse {
                events: events.into_iter().map(event).collect(),
                resume_token: cursor::encode(Some(cursor)),
            };
            Ok(self.replies(&origin, self.0.watch_events(caller, set, cursor, request.follow).await?.map_ok(message)))
        })
        .await
    }
}

fn worker(Session { profile, status, connected_at, tasks }: Session) -> Worker {
    Worker {
        name: profile.name,
        status: status.to_wire(),
        drivers: encode::texts(profile.drivers.keys()),
        slots: profile.slots as u32,
        tasks,
        version: profile.version,
        connect_time: Some(encode::time(connected_at)),
    }
}

fn event(EventView { event, set, result, next }: EventView) -> Event {
    Event {
        kind: event.kind.to_wire(),
        time: Some(encode::time(event.at)),
        actor: event.actor,
        stack_set: set.to_string(),
        operation_id: encode::text(event.operation_id),
        action: event.action.map_or(0, Wire::to_wire),
        revision: event.revision.map(|revision| revision.0),
        status: event.status.map_or(0, Wire::to_wire),
        detail: event.detail.unwrap_or_default(),
        result: result.map(encode::result),
        resume_token: cursor::encode(Some(next)),
    }
}
