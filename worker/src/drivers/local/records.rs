//! The two kinds of file in a stack's folder. Users read and edit them, so these names are a format.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use stackfleet_template::{Cloud, placeholder};

use super::test_resource;

/// No logical id can give this name.
pub(super) const STACK_FILE: &str = ".stack";

pub(super) fn resource_file(logical_id: &str) -> String {
    format!("{logical_id}.json")
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ResourceRecord {
    #[serde(rename = "Type")]
    pub type_name: String,
    pub physical_id: String,
    pub properties: Json,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct StackRecord {
    pub stack_id: String,
    /// Secrets are masked. This and all but the resources are as of the last deployment that succeeded.
    pub parameters: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
    /// Those that it may have made, each after those that it depends on. No other file is ever removed.
    pub resources: IndexMap<String, Claim>,
    pub template: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub(super) struct Claim {
    /// Empty until the resource has been made.
    pub physical_id: String,
    pub is_retained: bool,
}

pub(super) fn to_bytes(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(record).expect("records have only strings as keys");
    bytes.push(b'\n');
    bytes
}

/// Editors on Windows may have put a byte order mark in front.
pub(super) fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// The resources that are in place so far.
#[derive(Default)]
pub(super) struct Resources(pub HashMap<String, ResourceRecord>);

impl Cloud for Resources {
    fn physical_id(&self, logical_id: &str) -> Option<String> {
        self.0.get(logical_id).map(|resource| resource.physical_id.clone())
    }

    fn attribute(&self, logical_id: &str, attribute: &str) -> Option<Json> {
        let resource = self.0.get(logical_id)?;
        let known = resource.properties.get(attribute).filter(|_| resource.type_name == test_resource::TYPE);
        Some(known.cloned().unwrap_or_else(|| placeholder(&format!("{logical_id}.{attribute}")).into()))
    }
}
