//! Templates and account lists that the server fetches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;

use crate::support::{Cluster, Database, Desk, TEMPLATE, digits};

#[tokio::test]
async fn files_are_fetched_once_from_allowed_places_within_limits() {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counter = fetches.clone();
    let template = move || async move {
        counter.fetch_add(1, Ordering::Relaxed);
        TEMPLATE
    };
    let files = Router::new()
        .route("/open/template", get(template.clone()))
        .route("/closed/template", get(template))
        .route("/open/moved", get(async || Redirect::to("template")))
        .route("/open/away", get(async || Redirect::to("/closed/template")))
        .route("/open/circle", get(async || Redirect::to("circle")))
        .route("/open/huge", get(async || "#".repeat(3 << 20)))
        .route("/open/list.csv", get(async || "\u{feff}Name;Account ID\r\nweb;000000000001\r\ndata;000000000002\r\n"))
        .route("/open/short.csv", get(async || "12345678901\n"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, files).await });
    let mut desk = Desk::new();
    desk.environment.insert("STACKFLEET_ALLOW_URL", format!("{base}/open"));
    let cluster = Cluster::start_at(desk, Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;

    for (path, cause) in [
        ("closed/template", "--allow-url"),
        ("open/away", "--allow-url"),
        ("open/circle", "redirects"),
        ("open/huge", "2 MiB"),
        ("open/none", "404"),
    ] {
        cluster
            .run(&format!("set create app --template-url {base}/{path}?key=hunter2"))
            .await
            .exits(2)
            .says(cause)
            .hides("hunter2");
    }
    cluster.ok(&format!("set create app --template-url {base}/open/moved")).await;
    cluster
        .run(&format!("instances create app --accounts-url {base}/open/short.csv --regions a"))
        .await
        .exits(2)
        .says("leading zeros");
    cluster.ok(&format!("instances create app --accounts-url {base}/open/list.csv --regions a")).await;
    assert_eq!(digits(&cluster.json("instances list app").await), "12");
    assert_eq!(fetches.load(Ordering::Relaxed), 1);
}
