//! `workers` and `events`.

use std::io::Write;

use stackfleet_proto::v1::{Event, ListWorkersRequest, OperationStatus, WatchEventsRequest, Worker};

use crate::args::Format;
use crate::client::{Client, FleetStub};
use crate::error::Result;
use crate::output::text::{self, Label};
use crate::output::{self, Report, json};

pub async fn workers(client: &mut Client) -> Result<Report> {
    let workers = client.call(ListWorkersRequest {}, FleetStub::list_workers).await?.workers;
    fn row(one: &Worker) -> [String; 6] {
        let (status, load) = (one.status().label().to_owned(), format!("{}/{}", one.tasks, one.slots));
        [one.name.clone(), status, one.drivers.join(","), load, one.version.clone(), text::time(one.connect_time)]
    }
    Ok(Report::list(workers, "workers", |all| {
        text::table(["WORKER", "STATUS", "DRIVERS", "TASKS", "VERSION", "CONNECTED"], all.iter().map(row))
    }))
}

/// With `follow`, it prints them in that format as they come, and never ends by itself.
pub async fn events(
    client: &mut Client,
    set: Option<String>,
    resume_token: Option<String>,
    follow: Option<Format>,
) -> Result<Report> {
    let mut request = WatchEventsRequest {
        scope: client.scope(),
        stack_set: set.unwrap_or_default(),
        resume_token: resume_token.unwrap_or_default(),
        follow: follow.is_some(),
    };
    let mut all = Vec::new();
    loop {
        let mut stream = client.call(request.clone(), FleetStub::watch_events).await?;
        let broken = loop {
            let message = match stream.message().await {
                Ok(Some(message)) => message,
                Ok(None) => return Ok(Report::list(all, "such events", table)),
                Err(status) => break status,
            };
            request.resume_token = message.resume_token;
            for event in message.events {
                let line = match follow {
                    Some(Format::Json) => json::message(&event).to_string(),
                    Some(Format::Text) => output::one_line(row(&event).join("  ").trim_end()),
                    None => {
                        all.push(event);
                        continue;
                    }
                };
                if writeln!(std::io::stdout(), "{line}").is_err() {
                    return Ok(Report::nothing());
                }
            }
        };
        client.recover(broken).await?;
    }
}

fn row(event: &Event) -> [String; 7] {
    let detail = match &event.result {
        Some(result) => {
            format!("{}/{} {} {}", result.account, result.region, result.status().label(), result.status_reason)
        }
        None if event.status() == OperationStatus::Unspecified => event.detail.clone(),
        None => format!("{} {} {}", event.action().label(), event.status().label(), event.detail),
    };
    let (kind, revision) = (event.kind().label().to_owned(), text::optional(event.revision));
    [
        text::time(event.time),
        event.actor.clone(),
        event.stack_set.clone(),
        kind,
        event.operation_id.clone(),
        revision,
        detail,
    ]
}

fn table(events: &[Event]) -> String {
    text::table(["TIME", "BY", "SET", "EVENT", "OPERATION", "REVISION", "DETAIL"], events.iter().map(row))
}
