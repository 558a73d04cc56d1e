//! Passes a trace from one process to the next, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the request header.
pub const HEADER: &str = "traceparent";

/// `None` unless `span` is part of a trace.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(HEADER)
}

/// Makes `span`, which must not have been entered yet, a child of `traceparent`.
pub fn continue_from(span: &Span, traceparent: &str) {
    if !traceparent.is_empty() {
        let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        // This fails only if spans are not exported, and then nothing is lost.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
}
