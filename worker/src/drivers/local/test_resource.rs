//! `Stackfleet::Test::Resource`, with which users rehearse slow and failing stacks.

use std::time::Duration;

use serde_json::Value as Json;
use stackfleet_template::did_you_mean;

use super::folder::{Folder, is_plain};

pub(super) const TYPE: &str = "Stackfleet::Test::Resource";
const PROPERTIES: [&str; 5] = ["Value", "DelayMs", "Fail", "FailOnDelete", "Requires"];
const LONGEST_DELAY_MS: u64 = 3_600_000;

/// As in CloudFormation, numbers and booleans may be written as strings.
fn text(properties: &Json, name: &str) -> Option<String> {
    properties.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

fn flag(properties: &Json, name: &str) -> Result<bool, String> {
    text(properties, name)
        .map_or(Ok(false), |text| text.to_lowercase().parse().map_err(|_| format!("{name} must be true or false")))
}

/// Acts out a create or an update.
pub(super) async fn write(properties: &Json, folder: &Folder) -> Result<(), String> {
    let mut names = properties.as_object().into_iter().flat_map(|properties| properties.keys());
    if let Some(name) = names.find(|name| !PROPERTIES.contains(&name.as_str())) {
        return Err(format!("it has no property `{name}`{}", did_you_mean(name, PROPERTIES)));
    }
    flag(properties, "FailOnDelete")?;
    if let Some(delay) = text(properties, "DelayMs") {
        let delay = delay.parse().ok().filter(|delay| *delay <= LONGEST_DELAY_MS);
        let delay = delay.ok_or_else(|| format!("DelayMs must be a whole number from 0 to {LONGEST_DELAY_MS}"))?;
        tokio::time::sleep(Duration::from_millis(delay)).await;
    }
    if flag(properties, "Fail")? {
        return Err("it failed because Fail is true".to_owned());
    }
    match text(properties, "Requires").filter(|name| !name.is_empty()) {
        Some(name) if !is_plain(&name) => Err(format!("Requires must be a plain file name, and {name:?} is not")),
        Some(name) if !folder.has_neighbour(&name).await.map_err(|failure| failure.reason)? => {
            Err(format!("it requires the file {name}, which this account and region do not have"))
        }
        _ => Ok(()),
    }
}

pub(super) fn delete(properties: &Json) -> Result<(), String> {
    if flag(properties, "FailOnDelete") == Ok(true) {
        Err("it failed because FailOnDelete is true".to_owned())
    } else {
        Ok(())
    }
}
