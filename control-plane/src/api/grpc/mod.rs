//! The `stackfleet.v1` services, with health checks and reflection.

mod decode;
mod encode;
mod enums;
mod organization;
mod stack_sets;
mod status;
mod workers;

use stackfleet_proto::v1::organization_service_server::OrganizationServiceServer;
use stackfleet_proto::v1::stack_set_service_server::StackSetServiceServer;
use stackfleet_proto::v1::worker_service_server::WorkerServiceServer;
use stackfleet_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES, trace};
use tonic::codegen::http;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tracing::Span;

use crate::service::Service;

struct Grpc(Service);

pub(crate) async fn routes(service: &Service) -> Routes {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<StackSetServiceServer<Grpc>>().await;
    reporter.set_serving::<OrganizationServiceServer<Grpc>>().await;
    reporter.set_serving::<WorkerServiceServer<Grpc>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(StackSetServiceServer::new(Grpc(service.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(WorkerServiceServer::new(Grpc(service.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(OrganizationServiceServer::new(Grpc(service.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(health)
        .add_service(reflection().build_v1().expect("the descriptors were compiled in"))
        .add_service(reflection().build_v1alpha().expect("the descriptors were compiled in"))
}

/// A span for each call of a client, within the client's trace. A worker's stream would last for days.
pub(crate) fn span(request: &http::Request<()>) -> Span {
    let call = request.uri().path().strip_prefix("/stackfleet.v1.").and_then(|call| call.split_once('/'));
    let Some((_, method)) = call.filter(|(service, _)| *service != "WorkerService") else { return Span::none() };
    let span = tracing::info_span!("rpc", otel.name = method, otel.kind = "server", rpc.system = "grpc");
    trace::continue_from(
        &span,
        request.headers().get(trace::HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default(),
    );
    span
}

type Reply<T> = Result<Response<T>, Status>;

/// Lets a handler use `?` on refusals and on the store's errors alike.
async fn reply<T>(handler: impl Future<Output = crate::error::Result<T>>) -> Reply<T> {
    Ok(Response::new(handler.await?))
}

/// The message, and the trace that an operation's tasks will be part of.
fn traced<T>(request: Request<T>) -> (T, String) {
    const LONGEST: usize = 128;
    // A server that exports no spans still passes the caller's trace on to its workers.
    let callers =
        || Some(request.metadata().get(trace::HEADER)?.to_str().ok().filter(|text| text.len() <= LONGEST)?.to_owned());
    let traceparent = trace::traceparent(&tracing::Span::current()).or_else(callers).unwrap_or_default();
    (request.into_inner(), traceparent)
}
