//! The gRPC contract, as a program uses it.

use stackfleet_proto::v1::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::{Cluster, Database, TEMPLATE, account, accounts, on_both_databases};

on_both_databases!(a_repeated_request_has_no_second_effect, pages_and_a_resumed_watch_have_no_gap_and_no_repeat);

fn create_instances(numbers: impl Iterator<Item = u32>, options: OperationOptions) -> CreateStackInstancesRequest {
    let targets =
        Targets { accounts: numbers.map(account).collect(), regions: vec!["a".to_owned()], ..Default::default() };
    CreateStackInstancesRequest {
        stack_set: "app".to_owned(),
        targets: Some(targets),
        options: Some(options),
        ..Default::default()
    }
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, tonic::Status>) -> (Code, ErrorReason) {
    let status = result.unwrap_err();
    (status.code(), ErrorDetail::from_status(&status).unwrap().reason())
}

async fn a_repeated_request_has_no_second_effect(database: Database) {
    let cluster = Cluster::start(database).await;
    let mut client = cluster.client().await;
    let spec = StackSetSpec {
        template: Some(stack_set_spec::Template::TemplateBody(TEMPLATE.to_owned())),
        ..Default::default()
    };
    let create = CreateStackSetRequest {
        name: "app".to_owned(),
        spec: Some(spec),
        request_token: "token".to_owned(),
        ..Default::default()
    };
    let set = client.create_stack_set(create.clone()).await.unwrap().into_inner();
    assert_eq!(client.create_stack_set(create.clone()).await.unwrap().into_inner(), set);
    let other = CreateStackSetRequest { request_token: "other".to_owned(), ..create };
    assert_eq!(refusal(client.create_stack_set(other).await), (Code::AlreadyExists, ErrorReason::NameTaken));

    let options = OperationOptions { operation_id: "once".to_owned(), refuse_if_busy: true, ..Default::default() };
    let request = create_instances(1..=2, options.clone());
    let calls = (0..8).map(|_| {
        let (mut client, request) = (client.clone(), request.clone());
        async move { client.create_stack_instances(request).await.unwrap().into_inner().operation.unwrap().create_time }
    });
    let times = calls.collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert!(times.iter().all(|time| *time == times[0]));
    let changed = client.create_stack_instances(create_instances(1..=3, options)).await;
    assert_eq!(refusal(changed), (Code::AlreadyExists, ErrorReason::OperationIdTaken));
}

async fn pages_and_a_resumed_watch_have_no_gap_and_no_repeat(database: Database) {
    let cluster = Cluster::start(database).await;
    let _worker = cluster.worker("worker").await;
    cluster
        .ok("set create app --template template.yaml --driver noop --max-concurrent 100% --concurrency-mode soft")
        .await;
    cluster.ok(&format!("instances create app --accounts {} --regions a,b", accounts(0..1_100))).await;
    let expected: Vec<_> =
        ["a", "b"].iter().flat_map(|region| (0..1_100).map(|number| (region.to_string(), account(number)))).collect();
    let (mut client, stack_set) = (cluster.client().await, "app".to_owned());

    let mut request = ListStackInstancesRequest { stack_set: stack_set.clone(), page_size: 550, ..Default::default() };
    let mut listed = Vec::new();
    for page_number in 1..=4 {
        let page = client.list_stack_instances(request.clone()).await.unwrap().into_inner();
        assert_eq!(page.next_page_token.is_empty(), page_number == 4);
        listed.extend(page.instances.into_iter().map(|instance| (instance.region, instance.account)));
        request.page_token = page.next_page_token;
    }
    assert_eq!(listed, expected);

    let results = cluster.json("operation results app").await;
    let text = |result: &serde_json::Value, field| result[field].as_str().unwrap().to_owned();
    assert!(
        results
            .as_array()
            .unwrap()
            .iter()
            .map(|result| (text(result, "region"), text(result, "account")))
            .eq(expected.clone())
    );

    let mut request = WatchOperationRequest { stack_set, ..Default::default() };
    let mut watched = Vec::new();
    loop {
        let message =
            client.watch_operation(request.clone()).await.unwrap().into_inner().message().await.unwrap().unwrap();
        if message.results.is_empty() {
            break;
        }
        watched.extend(message.results.into_iter().map(|result| (result.region, result.account)));
        request.resume_token = message.resume_token;
    }
    watched.sort();
    assert_eq!(watched, expected);
}

#[tokio::test]
async fn a_refusal_names_its_field_or_its_place_in_the_template() {
    let cluster = Cluster::with_set(Database::Sqlite).await;
    let mut client = cluster.client().await;
    let both = Preferences { max_concurrent_count: Some(1), max_concurrent_percentage: Some(1), ..Default::default() };
    let request = create_instances(1..=1, OperationOptions { preferences: Some(both), ..Default::default() });
    let status = client.create_stack_instances(request).await.unwrap_err();
    assert_eq!(ErrorDetail::from_status(&status).unwrap().field, "preferences.max_concurrent");

    for (body, line) in [("Resources:\n  A: {Typo: 1}", 2), ("Resources: {A: {Type: 'X::Y::Z'}}\n\n# \0", 3)] {
        let spec = StackSetSpec {
            template: Some(stack_set_spec::Template::TemplateBody(body.to_owned())),
            ..Default::default()
        };
        let request = UpdateStackSetRequest { stack_set: "app".to_owned(), spec: Some(spec), ..Default::default() };
        let status = client.update_stack_set(request).await.unwrap_err();
        assert_eq!(ErrorDetail::from_status(&status).unwrap().template_problem.unwrap().line, line);
    }

    let request = ListStackSetsRequest { page_token: "made up".to_owned(), ..Default::default() };
    assert_eq!(refusal(client.list_stack_sets(request).await), (Code::InvalidArgument, ErrorReason::InvalidField));
}

#[tokio::test]
async fn the_server_reports_its_health_and_describes_itself() {
    let cluster = Cluster::start(Database::Sqlite).await;
    let request = HealthCheckRequest { service: "stackfleet.v1.StackSetService".to_owned() };
    let health = HealthClient::new(cluster.channel().await).check(request).await.unwrap().into_inner();
    assert_eq!(health.status(), ServingStatus::Serving);

    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut reflection = ServerReflectionClient::new(cluster.channel().await);
    let answer =
        reflection.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner().message().await;
    assert!(format!("{answer:?}").contains("stackfleet.v1.WorkerService"));

    let mut http = tokio::net::TcpStream::connect(cluster.http_url.trim_start_matches("http://")).await.unwrap();
    http.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await.unwrap();
    let mut response = String::new();
    http.read_to_string(&mut response).await.unwrap();
    assert!(response.contains(" 200 "), "{response}");

    cluster.server.signal(rustix::process::Signal::TERM);
    cluster.server.end().await.exits(0);
}
