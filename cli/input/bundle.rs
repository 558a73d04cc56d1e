//! Gathers what goes with one of Heat's templates: environments, nested templates and files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stackfleet_proto::v1;
use stackfleet_template::{Diagnostic, FileReference, HotEnvironment, MAX_TEMPLATE_BYTES, Template};

use crate::error::{Error, Result};
use crate::input::files;

/// A value is absent where an environment says null, which clears it.
type Values = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub struct Bundle {
    parameters: Values,
    parameter_defaults: Values,
    resource_registry: serde_json::Map<String, serde_json::Value>,
    files: BTreeMap<String, String>,
}

fn split(values: Values) -> (Vec<v1::ParameterValue>, Vec<String>) {
    let cleared = values.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.clone()).collect();
    (
        values
            .into_iter()
            .filter_map(|(name, value)| Some(v1::ParameterValue { name, value: value?, ..Default::default() }))
            .collect(),
        cleared,
    )
}

impl Bundle {
    /// Reads the environments and every file that they or the template refer to. Later environments win.
    pub fn gather(
        template: Option<(&Path, &Template)>,
        environments: &[PathBuf],
        loose_files: &[PathBuf],
    ) -> Result<Self> {
        let mut bundle = Self::default();
        if let Some((path, template)) = template {
            bundle.follow(path, template.files())?;
        }
        for path in environments {
            let environment = HotEnvironment::parse(&files::read_text(path, MAX_TEMPLATE_BYTES)?);
            let environment = environment.map_err(|problem| Error::refused(files::located(path, &problem)))?;
            bundle.follow(path, &environment.files)?;
            bundle.parameters.extend(environment.parameters);
            bundle.parameter_defaults.extend(environment.parameter_defaults);
            bundle.resource_registry.extend(environment.resource_registry);
        }
        for path in loose_files {
            bundle.files.insert(path.to_string_lossy().into_owned(), files::read_text(path, MAX_TEMPLATE_BYTES)?);
        }
        Ok(bundle)
    }

    /// Reads the referenced files, and those that they refer to in turn. A name is relative to the file that contains
    /// it, and is stored as written, because Heat looks it up that way.
    fn follow(&mut self, path: &Path, references: &[FileReference]) -> Result<()> {
        let mut open: Vec<_> = references.iter().rev().map(|reference| (path.to_owned(), reference.clone())).collect();
        while let Some((from, FileReference { name, line, column })) = open.pop() {
            let refused = |message| Error::refused(files::located(&from, &Diagnostic { line, column, message }));
            let path = from.with_file_name("").join(&name);
            let text = files::read_text(&path, MAX_TEMPLATE_BYTES)
                .map_err(|error| refused(format!("it needs the file {name}: {error}")))?;
            match self.files.get(&name) {
                Some(earlier) if *earlier == text => continue,
                Some(_) => {
                    return Err(refused(format!("another template means another file by {name}; rename one of them")));
                }
                None => {}
            }
            if text.lines().any(|line| line.trim_start_matches([' ', '{', '"']).starts_with("heat_template_version")) {
                let nested =
                    Template::parse(&text).map_err(|problem| Error::refused(files::located(&path, &problem)))?;
                open.extend(nested.files().iter().map(|reference| (path.clone(), reference.clone())));
            }
            self.files.insert(name, text);
        }
        Ok(())
    }

    /// Adds itself to `spec`, whose own values win. Without `keep_existing` it replaces the stored environment.
    pub fn add_to(self, spec: &mut v1::StackSetSpec, keep_existing: bool) {
        if !self.parameters.is_empty() {
            let changes = spec.parameters.get_or_insert(v1::ParameterChanges { keep_existing, ..Default::default() });
            let (mut values, cleared) = split(self.parameters);
            values.retain(|value| {
                !changes.clear.contains(&value.name) && !changes.values.iter().any(|own| own.name == value.name)
            });
            changes.values.extend(values);
            changes.clear.extend(cleared);
        }
        let (parameter_defaults, clear_parameter_defaults) = split(self.parameter_defaults);
        let resource_registry = serde_json::Value::from(self.resource_registry).to_string();
        spec.environment = Some(v1::EnvironmentChanges {
            parameter_defaults,
            clear_parameter_defaults,
            resource_registry,
            files: self.files,
            keep_existing,
        });
    }
}
