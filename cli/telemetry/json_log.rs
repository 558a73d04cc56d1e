//! Logs as one JSON object a line, with the trace that each belongs to.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value as Json};
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// The subscriber, kept here because `tracing` does not give it out while an event is being written.
static SUBSCRIBER: OnceLock<Dispatch> = OnceLock::new();

pub fn remember_subscriber() {
    SUBSCRIBER.get_or_init(|| tracing::dispatcher::get_default(Dispatch::clone));
}

pub struct JsonLog;

struct Fields(Map<String, Json>);

impl Fields {
    fn add(&mut self, name: &str, value: impl Into<Json>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLog {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields(Map::new());
        fields.add("time", humantime::format_rfc3339_millis(SystemTime::now()).to_string());
        fields.add("level", event.metadata().level().as_str());
        event.record(&mut fields);
        let span = context.lookup_current().map(|span| span.id()).zip(SUBSCRIBER.get());
        if let Some(trace) = span.and_then(|(id, subscriber)| tracing_opentelemetry::get_otel_context(&id, subscriber))
        {
            fields.add("trace_id", trace.span().span_context().trace_id().to_string());
            fields.add("span_id", trace.span().span_context().span_id().to_string());
        }
        writeln!(writer, "{}", Json::Object(fields.0))
    }
}
