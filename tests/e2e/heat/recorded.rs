//! Updates whose results were recorded from Heat, replayed through the command line onto Heat.

use futures::StreamExt;
use serde_json::{Map, Value as Json, json};

use super::{ask_heat, with_heat};
use crate::support::Cluster;

/// The first step, from 0, at which a case departs from Heat. There the command exits so, and
/// `set show` then says this. The manual gives the reasons.
const DEPARTURES: [(&str, usize, i32, &str); 10] = [
    ("clear-unknown-key", 1, 2, "b1"),
    ("clear-list-item-not-split", 1, 2, "b1"),
    ("patch-unknown-key", 1, 2, "b1"),
    ("hidden-mask-sent-back", 1, 0, "Revision:             1"),
    ("hidden-flag-dropped", 1, 0, "****"),
    ("resource-registry-merged", 3, 1, "a2"),
    ("files-merged", 2, 0, "f1.txt, f2.txt"),
    ("tags-patch", 2, 0, "t1"),
    ("update-failed-rollback-on", 1, 1, "c1"),
    ("create-failed-rollback-on", 0, 1, "a1"),
];

fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

/// The flags that ask for what a request to Heat does. Files go in a folder named after the case.
fn flags(cluster: &Cluster, id: &str, step: &Json, templates: &Json) -> String {
    let (request, action) = (&step["request"], text(&step["action"]));
    let write = |name: &str, content: String| {
        cluster.write(format!("{id}/{name}"), content);
        format!("{id}/{name}")
    };
    let mut flags = vec![match action.as_str() {
        "create" if request["disable_rollback"].is_null() => "--driver heat --disable-rollback".to_owned(),
        "create" => "--driver heat".to_owned(),
        "patch" => "--existing".to_owned(),
        "patch_preview" => "--existing --dry-run".to_owned(),
        // Heat refuses a whole update that has no template. Here that cannot be said, so it gets an empty one.
        _ if request["template"].is_null() => format!("--template {}", write("empty.json", String::new())),
        _ => String::new(),
    }];
    for (name, content) in entries(&request["files"]) {
        write(name, text(content));
        if action == "patch" && name.ends_with(".txt") {
            cluster.write(name, text(content));
            flags.push(format!("--file {name}"));
        }
    }
    flags.extend(
        request["template"]
            .as_str()
            .map(|name| format!("--template {}", write("template.json", templates[name].to_string()))),
    );
    flags.extend(
        request["environment_files"].as_array().into_iter().flatten().map(|name| format!("-e {id}/{}", text(name))),
    );
    flags.extend(
        request
            .get("environment")
            .map(|environment| format!("-e {}", write("environment.json", environment.to_string()))),
    );
    flags.extend(entries(&request["parameters"]).map(|(name, value)| match value {
        Json::Null => format!("-e {}", write("null.json", json!({"parameters": {name: null}}).to_string())),
        value => format!("-P {name}={}", text(value)),
    }));
    flags.extend(
        request["clear_parameters"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| format!("--clear-parameter {}", text(name))),
    );
    flags.extend(
        request["tags"].as_str().into_iter().flat_map(|tags| tags.split(',')).map(|tag| format!("--tag {tag}=x")),
    );
    flags.extend(request.get("timeout_mins").map(|minutes| format!("--timeout-minutes {minutes}")));
    flags.extend((request["disable_rollback"] == false).then(|| "--enable-rollback".to_owned()));
    flags.join(" ")
}

async fn replay(cluster: &Cluster, case: &Json, templates: &Json) {
    let (id, mut ids) = (&text(&case["id"]), Map::new());
    for (index, step) in case["steps"].as_array().unwrap().iter().enumerate() {
        let (observed, place) = (&step["observed"], format!("{id}, step {index}"));
        let mut ended = cluster
            .run(&format!(
                "set {} {id} {}",
                if index == 0 { "create" } else { "update" },
                flags(cluster, id, step, templates)
            ))
            .await;
        if index == 0 && ended.code == Some(0) {
            ended = cluster.run(&format!("instances create {id} --accounts recorded --regions r")).await;
        }
        if let Some((_, _, code, says)) = DEPARTURES.iter().find(|(case, step, ..)| (*case, *step) == (id, index)) {
            ended.exits(*code);
            cluster.ok(&format!("set show {id}")).await.says(says);
            return;
        }
        let has_failed = text(&observed["status"]).ends_with("_FAILED");
        ended.exits(if observed["http"] == 400 { 2 } else { has_failed.into() });
        if observed["status"].is_null() {
            return;
        }

        let parameters = cluster.json(&format!("set show {id}")).await["parameters"].take();
        let stored = parameters
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["source"] == "SET")
            .map(|one| (text(&one["name"]), text(&one["value"]).into()));
        let expected = entries(&observed["stored_parameters"]).filter(|(_, value)| !value.is_null());
        let expected = expected.map(|(name, value)| (name.clone(), text(value).replace("******", "****").into()));
        assert_eq!(stored.collect::<Map<_, _>>(), expected.collect(), "{place}");

        let instance = cluster.json(&format!("instances show {id}")).await[0].take();
        let stack = ask_heat(&instance, "").await["stack"].take();
        let outputs = stack["outputs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|output| (text(&output["output_key"]), output["output_value"].clone()));
        assert_eq!(Json::Object(outputs.collect()), observed["outputs"], "{place}");
        for field in ["disable_rollback", "timeout_mins"].into_iter().filter(|field| observed.get(field).is_some()) {
            assert_eq!(stack[field], observed[field], "{place}");
        }
        if let Some(tags) = observed["tags"].as_array() {
            assert_eq!(stack["tags"].as_array().map_or(0, Vec::len), tags.len(), "{place}");
        }
        for resource in instance["resources"].as_array().unwrap() {
            let (name, physical_id) = (text(&resource["logical_id"]), &resource["physical_id"]);
            let fate = match ids.insert(name.clone(), physical_id.clone()).filter(|before| before != "") {
                _ if physical_id == "" => "none",
                None => "new",
                Some(before) if before == *physical_id => "kept",
                Some(_) => "replaced",
            };
            assert_eq!(
                json!({"status": resource["status"], "physical_id": fate}),
                observed["resources"][&name],
                "{place}, {name}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs Heat: use tests/run"]
async fn every_case_has_heats_result_or_departs_as_the_manual_says() {
    let recorded: Json = serde_json::from_str(include_str!("sticky-cases.json")).unwrap();
    let (cluster, _worker) = with_heat().await;
    let cases = futures::stream::iter(recorded["cases"].as_array().unwrap());
    cases.for_each_concurrent(4, |case| replay(&cluster, case, &recorded["templates"])).await;
    assert!(DEPARTURES.iter().all(|(id, ..)| include_str!("../../../docs/heat.md").contains(id)));
}
