//! Heat's environment files.

use serde_json::{Map, Value as Json};

use super::FileReference;
use crate::diagnostic::Result;
use crate::document::{Content, Node};

/// A value is absent where the file says null, which clears it. Lists and mappings are given as JSON.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HotEnvironment {
    pub parameters: Vec<(String, Option<String>)>,
    pub parameter_defaults: Vec<(String, Option<String>)>,
    pub resource_registry: Map<String, Json>,
    /// The templates that the registry names.
    pub files: Vec<FileReference>,
}

impl HotEnvironment {
    pub fn parse(source: &str) -> Result<Self> {
        if source.split(['\n', '\r']).all(|line| line.trim().is_empty() || line.trim().starts_with('#')) {
            return Ok(Self::default());
        }
        let root = Node::parse(source)?;
        root.allow_keys(&["parameters", "parameter_defaults", "resource_registry"], "an environment")?;
        let values = |section| {
            Ok(root
                .section(section)?
                .map(|(name, value)| (name.clone(), (!value.is_null()).then(|| super::parameter::text_of(value))))
                .collect())
        };
        let mut environment = Self {
            parameters: values("parameters")?,
            parameter_defaults: values("parameter_defaults")?,
            ..Self::default()
        };
        let mut open = Vec::new();
        for (name, mapped) in root.section("resource_registry")? {
            environment.resource_registry.insert(name.clone(), mapped.to_json());
            open.push(mapped);
        }
        while let Some(node) = open.pop() {
            match &node.content {
                Content::Map(map) => open.extend(map.values()),
                _ => environment.files.extend(FileReference::nested(node)),
            }
        }
        Ok(environment)
    }
}
