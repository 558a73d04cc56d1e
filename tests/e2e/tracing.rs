//! Traces, as an OTLP receiver gets them.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::trace::v1::Span;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::support::Desk;

#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<Span>>>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test]
async fn one_trace_runs_from_the_caller_to_the_drivers_work() {
    let (receiver, incoming) = (Receiver::default(), TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap());
    let mut desk = Desk::new();
    desk.environment.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", incoming.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".to_owned()),
        ("TRACEPARENT", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8))),
    ]);
    tokio::spawn(
        tonic::transport::Server::builder().serve_with_incoming(TraceServiceServer::new(receiver.clone()), incoming),
    );
    desk.ok("init").await;
    desk.ok("apply baseline.yaml").await;

    let spans = receiver.0.lock().unwrap();
    assert!(spans.iter().all(|span| span.trace_id == [0xab; 16]));
    assert_eq!(spans.iter().filter(|span| span.name == "task").count(), 36);
    let parent = |child: &&Span| spans.iter().find(|span| span.span_id == child.parent_span_id);
    let chain: Vec<_> = std::iter::successors(spans.iter().find(|span| span.name == "resource"), parent).collect();
    assert_eq!(
        chain.iter().map(|span| &span.name).collect::<Vec<_>>(),
        ["resource", "task", "ApplyStackSet", "stackfleet"]
    );
    assert_eq!(chain[3].parent_span_id, [0xcd; 8]);
    assert!(!format!("{spans:?}").contains("rehearsal-only"));
}
