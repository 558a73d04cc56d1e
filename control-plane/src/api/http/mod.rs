//! The HTTP listener's routes.

pub(crate) mod listener;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use crate::metrics::METRICS;
use crate::service::Service;

pub(crate) fn routes(service: &Service) -> Router {
    Router::new()
        .route(
            "/healthz",
            get(async |State(service): State<Service>| probe(service.scheduler.is_alive(), "the scheduler is stuck\n")),
        )
        .route(
            "/readyz",
            get(async |State(service): State<Service>| {
                probe(service.scheduler.is_ready(), "the database cannot be used\n")
            }),
        )
        .route("/metrics", get(metrics))
        .with_state(service.clone())
}

fn probe(is_well: bool, complaint: &'static str) -> (StatusCode, &'static str) {
    if is_well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, complaint) }
}

async fn metrics(State(service): State<Service>) -> impl IntoResponse {
    let text = METRICS.encode(service.scheduler.is_ready().then_some(&service.store)).await;
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
