//! Signing in, against a scripted Keystone and a scripted Heat.

use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};

use super::FLAKY;
use crate::support::scripted::{Reply, serve};
use crate::support::{Cluster, Database, Desk};

const CLOUDS: &str = "
clouds:
  main:
    auth: {auth_url: 'URL/v3', username: fleet, password: 012345, user_domain_name: Staff}
    regions: [RegionOne]
  own:
    auth_type: v3applicationcredential
    auth: {auth_url: 'URL', application_credential_id: id, application_credential_secret: secret}
  borrowed:
    auth: {auth_url: 'URL', application_credential_id: id, application_credential_secret: secret}
";

#[tokio::test]
async fn each_project_gets_a_token_of_its_own_which_is_renewed_when_it_is_refused() {
    let sign_ins = Arc::new(Mutex::new(Vec::<Json>::new()));
    let seen = sign_ins.clone();
    let url = serve(move |call| {
        let (mut seen, reply) =
            (seen.lock().unwrap(), |status, body: Json| Reply::Raw(status, Vec::new(), body.to_string()));
        match call.action.split_once(' ').unwrap() {
            ("POST", "/v3/auth/tokens") => {
                let auth = serde_json::from_str::<Json>(&call.body).unwrap()["auth"].take();
                let project = auth["scope"]["project"]["name"].as_str().unwrap_or("own").to_owned();
                seen.push(auth);
                let endpoint = |interface, path| json!({"interface": interface, "region_id": "RegionOne", "url": format!("http://{}/{path}", call.header("host"))});
                let catalog = json!([{"type": "orchestration", "endpoints": [endpoint("admin", "wrong"), endpoint("public", "heat")]}]);
                let body = json!({"token": {"project": {"id": "1", "name": project}, "catalog": catalog}});
                Reply::Raw(201, vec![("x-subject-token", seen.len().to_string())], body.to_string())
            }
            (_, path) if call.header("x-auth-token") == "1" || !path.starts_with("/heat/") => reply(401, json!({})),
            ("POST", _) => reply(201, json!({"stack": {"id": "made"}})),
            (_, path) if path.contains("/made") => reply(200, json!({"stack": {"stack_status": "CREATE_COMPLETE"}})),
            _ => reply(404, json!({"error": {"message": "The Stack (x) could not be found."}})),
        }
    });
    let mut desk = Desk::new();
    desk.write("clouds.yaml", CLOUDS.replace("URL", &url.await));
    desk.write("flaky.yaml", FLAKY);
    desk.environment.insert("OS_CLOUD", "main".to_owned());
    let cluster = Cluster::start_at(desk, Database::Sqlite).await;
    let _worker = cluster.worker("worker").await;
    cluster.ok("set create app --template flaky.yaml --driver heat").await;

    cluster.ok("instances create app --accounts any,own --regions RegionOne").await;
    cluster
        .run("instances create app --accounts any --regions RegionTwo")
        .await
        .exits(1)
        .says("no Heat in RegionTwo; it has: RegionOne");
    cluster
        .run("instances create app --accounts borrowed --regions RegionOne")
        .await
        .exits(1)
        .says("the credentials are for project \"own\"");

    let sign_ins = sign_ins.lock().unwrap();
    assert_eq!((sign_ins.len(), &sign_ins[0]), (4, &sign_ins[1]));
    assert_eq!(
        sign_ins[0]["identity"]["password"]["user"],
        json!({"name": "fleet", "domain": {"name": "Staff"}, "password": "012345"})
    );
    assert_eq!(
        sign_ins[2],
        json!({"identity": {"methods": ["application_credential"], "application_credential": {"id": "id", "secret": "secret"}}})
    );
}
