//! Passes a trace from one process to the next, as a W3C `traceparent`.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanContext, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, SpanId, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SdkTracer, SdkTracerProvider, TracerProviderBuilder};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the request header.
pub const HEADER: &str = "traceparent";

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

thread_local! {
    /// The SDK has no other way to give a span an id.
    static CHOSEN_ID: Cell<Option<SpanId>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        self.0.new_trace_id()
    }

    fn new_span_id(&self) -> SpanId {
        CHOSEN_ID.take().unwrap_or_else(|| self.0.new_span_id())
    }
}

/// Has this process export spans.
pub fn install(builder: TracerProviderBuilder) -> (SdkTracerProvider, SdkTracer) {
    let provider = builder.with_id_generator(Ids::default()).build();
    let tracer = TRACER.get_or_init(|| provider.tracer("stackfleet")).clone();
    (provider, tracer)
}

pub fn is_exported() -> bool {
    TRACER.get().is_some()
}

/// `None` unless `span` is part of a trace.
pub fn traceparent(span: &Span) -> Option<String> {
    Place(span.context().span().span_context().clone()).traceparent()
}

/// Makes `span`, which must not have been entered yet, a child of `traceparent`.
pub fn continue_from(span: &Span, traceparent: &str) {
    if let Some(parent) = Place::parse(traceparent) {
        // This fails only if spans are not exported, and then nothing is lost.
        let _ = span.set_parent(parent.context());
    }
}

pub fn link_to(span: &Span, traceparent: &str) {
    Place::parse(traceparent).into_iter().for_each(|Place(other)| span.add_link(other));
}

/// A span's place in a trace. Children can be given it long before the span itself is exported.
#[derive(Debug, Clone)]
pub struct Place(SpanContext);

/// A span that is exported after the fact.
pub struct Past {
    pub name: String,
    pub start: SystemTime,
    pub end: SystemTime,
    pub attributes: Vec<(&'static str, String)>,
    pub error: Option<String>,
}

impl Place {
    pub fn parse(traceparent: &str) -> Option<Self> {
        if traceparent.is_empty() {
            return None;
        }
        let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        Some(Self(context.span().span_context().clone())).filter(|place| place.0.is_valid())
    }

    pub fn traceparent(&self) -> Option<String> {
        let Self(span) = self;
        span.is_valid().then(|| format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags()))
    }

    pub fn trace_id(&self) -> String {
        self.0.trace_id().to_string()
    }

    /// The place of another span in the same trace.
    pub fn with_id(&self, id: [u8; 8]) -> Self {
        let Self(span) = self;
        let (id, state) = (SpanId::from_bytes(id), span.trace_state().clone());
        Self(SpanContext::new(span.trace_id(), id, span.trace_flags(), true, state))
    }

    pub fn export(&self, parent: &Self, past: Past) {
        let Some(tracer) = TRACER.get() else { return };
        let attributes = past.attributes.into_iter().map(|(key, value)| KeyValue::new(key, value));
        let builder = tracer.span_builder(past.name).with_start_time(past.start).with_attributes(attributes);
        CHOSEN_ID.set(Some(self.0.span_id()));
        let mut span = builder.start_with_context(tracer, &parent.context());
        CHOSEN_ID.set(None);
        span.set_status(past.error.map_or(Status::Unset, Status::error));
        span.end_with_timestamp(past.end);
    }

    fn context(&self) -> Context {
        Context::new().with_remote_span_context(self.0.clone())
    }
}
