//! The sections that are evaluated for each stack: mappings, conditions, resources and outputs.

use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::diagnostic::{Diagnostic, Position, Result};
use crate::document::Node;
use crate::expression::{Expression, Form};

const MAX_RESOURCES: usize = 2_000;

const RESOURCE_KEYS: &[&str] = &[
    "Type",
    "Properties",
    "Condition",
    "DependsOn",
    "Metadata",
    "CreationPolicy",
    "DeletionPolicy",
    "UpdatePolicy",
    "UpdateReplacePolicy",
    "Description",
    "Version",
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Body {
    pub mappings: IndexMap<String, Json>,
    pub conditions: IndexMap<String, Expression>,
    pub resources: IndexMap<String, ResourceDeclaration>,
    pub outputs: IndexMap<String, OutputDeclaration>,
}

#[derive(Debug, Clone)]
pub(crate) struct ResourceDeclaration {
    pub at: Position,
    pub type_name: String,
    pub condition: Option<Expression>,
    pub depends_on: Vec<(Position, String)>,
    pub properties: Option<Expression>,
    pub deletion_policy: Option<Expression>,
    /// Metadata and policies, which matter here only for what they refer to.
    pub attributes: Vec<Expression>,
}

#[derive(Debug, Clone)]
pub(crate) struct OutputDeclaration {
    pub condition: Option<Expression>,
    pub value: Expression,
    pub export_name: Option<Expression>,
}

impl Body {
    /// Reads all that can be read. What cannot is left out and added to `problems`, because a
    /// macro may yet mend it.
    pub fn parse(root: &Node, problems: &mut Vec<Diagnostic>) -> Result<Self> {
        let resources = root.require("Resources", "the template")?;
        match resources.map("Resources")?.len() {
            0 => problems.push(resources.at.error("Resources must hold at least one resource")),
            count if count > MAX_RESOURCES => {
                return Err(resources.at.error(format!("{count} resources are more than the {MAX_RESOURCES} allowed")));
            }
            _ => {}
        }
        Ok(Self {
            mappings: entries(root, "Mappings", problems, mapping)?,
            conditions: entries(root, "Conditions", problems, |_, node| Expression::parse_condition(node))?,
            resources: entries(root, "Resources", problems, ResourceDeclaration::parse)?,
            outputs: entries(root, "Outputs", problems, OutputDeclaration::parse)?,
        })
    }
}

fn entries<T>(
    root: &Node,
    section: &str,
    problems: &mut Vec<Diagnostic>,
    parse: impl Fn(&str, &Node) -> Result<T>,
) -> Result<IndexMap<String, T>> {
    let mut parsed = IndexMap::new();
    for (name, node) in root.section(section)?.filter(|(name, _)| *name != "Fn::Transform") {
        match parse(name, node) {
            Ok(entry) => drop(parsed.insert(name.clone(), entry)),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(parsed)
}

/// Logical ids become file names and API arguments, so the rule is enforced and not just trusted.
pub(crate) fn check_logical_id(name: &str, at: Position) -> Result<()> {
    if (1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        Ok(())
    } else {
        Err(at.error(format!("`{name}` is not a logical id: use 1 to 255 letters and digits")))
    }
}

fn mapping(name: &str, node: &Node) -> Result<Json> {
    for (key, values) in node.map(&format!("mapping `{name}`"))? {
        values.map(&format!("`{key}` in mapping `{name}`"))?;
    }
    Ok(node.to_json())
}

impl ResourceDeclaration {
    fn parse(name: &str, node: &Node) -> Result<Self> {
        let what = format!("resource `{name}`");
        check_logical_id(name, node.at)?;
        node.allow_keys(RESOURCE_KEYS, &what)?;
        let type_node = node.require("Type", &what)?;
        let type_name = type_node.text("Type")?;
        if !type_name.contains("::") {
            return Err(type_node.at.error(format!("`{type_name}` is not a resource type such as AWS::S3::Bucket")));
        }
        if let Some(properties) = node.get("Properties") {
            properties.map("Properties")?;
        }
        let optional = |key| node.get(key).map(Expression::parse);
        Ok(Self {
            at: node.at,
            type_name: type_name.to_owned(),
            condition: node.get("Condition").map(Expression::condition).transpose()?,
            depends_on: (node.get("DependsOn").into_iter().flat_map(Node::one_or_many))
                .map(|item| Ok((item.at, item.text("DependsOn")?.to_owned())))
                .collect::<Result<_>>()?,
            properties: optional("Properties").transpose()?,
            deletion_policy: optional("DeletionPolicy").transpose()?,
            attributes: ["Metadata", "CreationPolicy", "UpdatePolicy", "UpdateReplacePolicy"]
                .into_iter()
                .filter_map(optional)
                .collect::<Result<_>>()?,
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.condition, &self.properties, &self.deletion_policy].into_iter().flatten().chain(&self.attributes)
    }

    pub fn has_property(&self, name: &str) -> bool {
        matches!(&self.properties, Some(Expression { form: Form::Map(entries), .. })
            if entries.iter().any(|(key, _)| key == name))
    }
}

impl OutputDeclaration {
    fn parse(name: &str, node: &Node) -> Result<Self> {
        let what = format!("output `{name}`");
        check_logical_id(name, node.at)?;
        node.allow_keys(&["Value", "Description", "Export", "Condition"], &what)?;
        Ok(Self {
            condition: node.get("Condition").map(Expression::condition).transpose()?,
            value: Expression::parse(node.require("Value", &what)?)?,
            export_name: node
                .get("Export")
                .map(|export| Expression::parse(export.require("Name", "Export")?))
                .transpose()?,
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.condition.iter().chain([&self.value]).chain(&self.export_name)
    }
}
