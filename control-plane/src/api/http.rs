//! The HTTP listener's routes.

use axum::Router;
use axum::routing::get;

pub(crate) fn routes() -> Router {
    Router::new().route("/healthz", get(async || "ok\n"))
}
