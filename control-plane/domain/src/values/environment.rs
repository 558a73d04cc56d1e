//! What goes with one of Heat's templates: defaults, a resource registry and files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use stackfleet_template::Template;

use super::value::Values;
use crate::ids::Digest;
use crate::refusal::{Refusal, check_text};

const MAX_FILES: usize = 1_000;

/// A Heat environment, with the files that go with the template.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    /// These beat the template's defaults. They reach nested templates too, so they need not be declared.
    pub parameter_defaults: Values,
    pub resource_registry: Map<String, Json>,
    pub files: BTreeMap<String, Digest>,
}

/// A change to a set's Heat environment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvironmentChanges {
    /// The entries to add or replace. A null in the resource registry removes that entry.
    pub given: Environment,
    pub cleared_defaults: BTreeSet<String>,
    pub keep_others: bool,
}

impl EnvironmentChanges {
    pub(crate) fn apply(&self, stored: &Environment) -> Environment {
        let mut environment = if self.keep_others { stored.clone() } else { Environment::default() };
        let kept = environment.parameter_defaults.iter().filter(|(name, _)| !self.cleared_defaults.contains(*name));
        let given = self.given.parameter_defaults.iter().filter_map(|(name, value)| {
            match stored.parameter_defaults.get(name) {
                Some(previous) if previous.reveal() == value.reveal() || previous.is_secret() && value.is_mask() => {
                    Some((name, previous))
                }
                _ => (!value.is_mask()).then_some((name, value)),
            }
        });
        environment.parameter_defaults =
            kept.chain(given).map(|(name, value)| (name.to_owned(), value.clone())).collect();
        merge(&mut environment.resource_registry, &self.given.resource_registry);
        environment.files.extend(self.given.files.clone());
        environment
    }
}

fn merge(stored: &mut Map<String, Json>, given: &Map<String, Json>) {
    for (key, value) in given {
        match (stored.get_mut(key), value) {
            (_, Json::Null) => drop(stored.shift_remove(key)),
            (Some(Json::Object(stored)), Json::Object(given)) => merge(stored, given),
            _ => drop(stored.insert(key.clone(), value.clone())),
        }
    }
}

impl Environment {
    pub(crate) fn check(&self, template: &Template) -> Result<(), Refusal> {
        if !template.is_hot() && *self != Self::default() {
            return Err(Refusal::invalid("environment", "only one of Heat's templates can have one"));
        }
        Refusal::limit(self.files.len(), MAX_FILES, "files")?;
        self.files.keys().try_for_each(|name| check_text("environment.files (a name)", name, 1..=1_024))?;
        match template.files().iter().find(|file| !self.files.contains_key(&file.name)) {
            Some(file) => Err(Refusal::invalid(
                "environment.files",
                format!("line {} of the template needs the file {}", file.line, file.name),
            )),
            None => Ok(()),
        }
    }
}
