//! Which resources differ between two deployments, as far as that can be told with no cloud.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::evaluate::{Cloud, EITHER, Evaluator, PLACEHOLDER_MARK, StackIdentity, placeholder};
use crate::expression::{Expression, Form};
use crate::hot::Hot;
use crate::parameter::Values;
use crate::template::Template;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub template: &'a Template,
    pub values: &'a Values<'a>,
}

/// In the order in which people should hear of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceEffect {
    Remove,
    Replace,
    Add,
    Modify,
}

/// It has names and no values, so it holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceChange {
    pub effect: ResourceEffect,
    pub logical_id: String,
    pub type_name: String,
    pub properties: Vec<String>,
    pub is_uncertain: bool,
}

/// One resource of a stack that has been deployed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExistingResource {
    pub type_name: String,
    /// Whether it surely stays when its stack is deleted, or when it leaves the template.
    pub is_retained: bool,
}

/// A resource's deletion policy is compared as a property of this name.
const DELETION_POLICY: &str = "(DeletionPolicy)";

/// A resource, with placeholders for what differs from stack to stack.
struct Shape {
    type_name: String,
    /// True, or a placeholder.
    exists: Json,
    properties: BTreeMap<String, Json>,
    reads: Reads,
}

/// The other resources whose ids and attributes go into one.
#[derive(Default)]
struct Reads {
    ids: RefCell<BTreeSet<String>>,
    attributes: RefCell<BTreeSet<String>>,
}

impl Cloud for Reads {
    fn physical_id(&self, logical_id: &str) -> Option<String> {
        self.ids.borrow_mut().insert(logical_id.to_owned());
        Some(placeholder(logical_id))
    }

    fn attribute(&self, logical_id: &str, attribute: &str) -> Option<Json> {
        self.attributes.borrow_mut().insert(logical_id.to_owned());
        Some(placeholder(&format!("{logical_id}.{attribute}")).into())
    }
}

fn undecided(what: impl std::fmt::Display) -> Json {
    placeholder(&format!("{EITHER}{what}")).into()
}

/// Two placeholders may stand for the same, and one for anything.
fn surely_differ(sides: [Option<&Json>; 2]) -> bool {
    let is_undecided =
        |value: &Json| value.as_str().is_some_and(|text| text.contains(&format!("{PLACEHOLDER_MARK}{EITHER}")));
    let placeholders = |value: &Json| {
        let parts = value.as_str().unwrap_or_default().split(PLACEHOLDER_MARK).skip(1);
        parts.filter_map(|part| Some(part.split_once('>')?.0.to_owned())).collect::<Vec<_>>()
    };
    match sides {
        [Some(Json::Object(one)), Some(Json::Object(other))] => {
            one.keys().chain(other.keys()).any(|key| surely_differ([one.get(key), other.get(key)]))
        }
        [Some(Json::Array(one)), Some(Json::Array(other))] => {
            (0..one.len().max(other.len())).any(|index| surely_differ([one.get(index), other.get(index)]))
        }
        _ if sides.into_iter().flatten().any(is_undecided) => false,
        [Some(one), Some(other)] => one != other && placeholders(one) == placeholders(other),
        _ => true,
    }
}

/// A side is absent if there is no stack. The answer holds for any account, and with no `place`,
/// which is a region and its partition, for any region.
pub fn compare(before: Option<Side<'_>>, after: Option<Side<'_>>, place: Option<(&str, &str)>) -> Vec<ResourceChange> {
    let [before, after] = [before, after].map(|side| side.map(|side| shapes_at(side, place)).unwrap_or_default());
    let mut changes = IndexMap::<&str, ResourceChange>::new();
    for (logical_id, is) in after
        .iter()
        .map(|(id, shape)| (id, Some(shape)))
        .chain(before.keys().filter(|id| !after.contains_key(*id)).map(|id| (id, None)))
    {
        let was = before.get(logical_id);
        let Some(shape) = is.or(was) else { continue };
        let mut is_uncertain = was.into_iter().chain(is).any(|shape| shape.exists != true);
        let mut properties = Vec::new();
        let effect = match (was, is) {
            (None, _) => ResourceEffect::Add,
            (_, None) => ResourceEffect::Remove,
            (Some(was), Some(is)) if was.type_name != is.type_name => ResourceEffect::Replace,
            (Some(was), Some(is)) => {
                let names: BTreeSet<_> = was.properties.keys().chain(is.properties.keys()).collect();
                let sides = |name: &String| [was, is].map(|shape| shape.properties.get(name));
                properties.extend(names.into_iter().filter(|name| sides(name)[0] != sides(name)[1]).cloned());
                is_uncertain |= properties.iter().all(|name| !surely_differ(sides(name)));
                let has_new_id = |other: &String| {
                    changes.get(other.as_str()).is_some_and(|change| change.effect != ResourceEffect::Modify)
                };
                let follows_another = is.reads.ids.borrow().iter().any(has_new_id)
                    || is.reads.attributes.borrow().iter().any(|other| changes.contains_key(other.as_str()));
                if properties.is_empty() && was.exists == is.exists && !follows_another {
                    continue;
                }
                // Its condition may now be false, which is the worst that could come of it.
                if was.exists != is.exists && is.exists != true {
                    ResourceEffect::Remove
                } else {
                    ResourceEffect::Modify
                }
            }
        };
        let type_name = shape.type_name.clone();
        changes.insert(
            logical_id,
            ResourceChange { effect, logical_id: logical_id.clone(), type_name, properties, is_uncertain },
        );
    }
    let mut changes: Vec<_> = changes.into_values().collect();
    changes.sort();
    changes
}

/// The resources that a stack may have, by logical id. `place` is as for [`compare`].
pub fn resources_of(side: Side<'_>, place: Option<(&str, &str)>) -> BTreeMap<String, ExistingResource> {
    let existing = |(logical_id, shape): (String, Shape)| {
        let policy = match &side.template.hot {
            Some(hot) => hot.declarations[&logical_id].get("deletion_policy"),
            None => shape.properties.get(DELETION_POLICY),
        };
        let is_retained = matches!(policy.and_then(Json::as_str), Some("Retain" | "RetainExceptOnCreate" | "retain"));
        (logical_id, ExistingResource { type_name: shape.type_name, is_retained })
    };
    shapes_at(side, place).into_iter().map(existing).collect()
}

/// Whether a resource's type fits a pattern: a whole name, or the start of one followed by `*`.
pub fn matches_type(pattern: &str, type_name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == type_name, |start| type_name.starts_with(start))
}

fn shapes_at(side: Side<'_>, place: Option<(&str, &str)>) -> IndexMap<String, Shape> {
    let [account, region, partition, name, id] =
        ["account", "region", "partition", "stack name", "stack id"].map(placeholder);
    let (region, partition) = place.unwrap_or((&region, &partition));
    let identity = StackIdentity { account: &account, region, partition, name: &name, id: &id };
    side.template.hot.as_ref().map_or_else(|| shapes(side, identity), |hot| hot_shapes(hot, side))
}

/// Each after those that it depends on.
fn shapes(Side { template, values }: Side<'_>, identity: StackIdentity<'_>) -> IndexMap<String, Shape> {
    let body = template.likely_body(values, identity);
    let evaluate = |expression: &Expression, conditions: &HashMap<String, Json>, reads: &Reads| {
        let plain = Evaluator::new(&template.parameters, values, &body.mappings, Some(identity));
        let evaluator = Evaluator { open_conditions: Some(conditions), cloud: Some(reads), ..plain };
        evaluator.value(expression).unwrap_or_else(|_| undecided(format_args!("{expression:?}{values:?}")))
    };
    let mut conditions = HashMap::new();
    for (name, condition) in &body.conditions {
        conditions.insert(name.clone(), evaluate(condition, &conditions, &Reads::default()));
    }
    let shapes = body.resources.iter().filter_map(|(logical_id, resource)| {
        let reads = Reads::default();
        let value = |expression| evaluate(expression, &conditions, &reads);
        let exists = match resource.condition.as_ref().map_or(Json::Bool(true), value) {
            truth if truth == false || truth == "false" => return None,
            truth if truth == "true" => Json::Bool(true),
            other => other,
        };
        let mut properties: BTreeMap<_, _> = match &resource.properties {
            Some(Expression { form: Form::Map(entries), .. }) => {
                entries.iter().map(|(name, one)| (name.clone(), value(one))).collect()
            }
            whole => whole.iter().map(|whole| ("Properties".to_owned(), value(whole))).collect(),
        };
        properties.extend(resource.deletion_policy.as_ref().map(|policy| (DELETION_POLICY.to_owned(), value(policy))));
        let attributes =
            Some(resource.attributes.iter().map(value).collect()).filter(|_| !resource.attributes.is_empty());
        properties.extend(attributes.map(|all| ("(Metadata or policies)".to_owned(), all)));
        properties.retain(|_, value| !value.is_null());
        Some((logical_id.clone(), Shape { type_name: resource.type_name.clone(), exists, properties, reads }))
    });
    shapes.collect()
}

/// Only Heat evaluates these, so they are compared as they are written, with the values put in.
fn hot_shapes(hot: &Hot, side: Side<'_>) -> IndexMap<String, Shape> {
    let conditions = undecided(with_values(&hot.conditions, side, &Json::Null, &Reads::default()));
    let shape = |(name, type_name): &(String, String)| {
        let (declaration, reads) = (&hot.declarations[name], Reads::default());
        let value = |written| with_values(written, side, &conditions, &reads);
        let exists = declaration
            .get("condition")
            .map_or(Json::Bool(true), |own| undecided(format_args!("{}{conditions}", value(own))));
        let written = declaration["properties"].as_object().into_iter().flatten();
        let properties = written.map(|(name, one)| (name.clone(), value(one))).collect();
        (name.clone(), Shape { type_name: type_name.clone(), exists, properties, reads })
    };
    hot.resources.iter().map(shape).collect()
}

fn with_values(written: &Json, side: Side<'_>, conditions: &Json, reads: &Reads) -> Json {
    let inner = |value| with_values(value, side, conditions, reads);
    let entry = |(key, argument): (&String, &Json)| {
        let name = argument.as_str().or_else(|| argument.get(0)?.as_str()).unwrap_or_default();
        let meaning = match key.as_str() {
            "get_param" => side.template.parameters.get(name).and_then(|one| one.value_in(side.values)).into(),
            "get_resource" => reads.physical_id(name).into(),
            "get_attr" => reads.attribute(name, "").into(),
            "if" => conditions.clone(),
            _ => Json::Null,
        };
        (key.clone(), Json::Array(vec![with_values(argument, side, conditions, reads), meaning]))
    };
    match written {
        Json::Array(items) => items.iter().map(inner).collect(),
        Json::Object(entries) => entries.iter().map(entry).collect(),
        scalar => scalar.clone(),
    }
}
