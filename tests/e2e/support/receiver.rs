//! An OTLP receiver, and a desk whose processes export to it.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::trace::v1::Span;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::Desk;

#[derive(Clone, Default)]
pub struct Receiver(pub Arc<Mutex<Vec<Span>>>);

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

impl Receiver {
    pub fn start() -> (Self, Desk) {
        let (receiver, incoming) = (Self::default(), TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap());
        let mut desk = Desk::new();
        desk.environment.extend([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", incoming.local_addr().unwrap())),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".to_owned()),
            ("TRACEPARENT", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8))),
        ]);
        tokio::spawn(
            tonic::transport::Server::builder()
                .serve_with_incoming(TraceServiceServer::new(receiver.clone()), incoming),
        );
        (receiver, desk)
    }
}
