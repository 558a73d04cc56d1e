//! Parameter values: which are stored, how they change, and which one a stack gets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use stackfleet_template::{MASK, Template, ValueError, placeholder};

use crate::ids::SetName;
use crate::refusal::Refusal;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value {
    text: String,
    /// Stays set if a later template drops `NoEcho`: the value was given in confidence.
    is_secret: bool,
    /// With this, `text` only stands in for the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<Box<OutputRef>>,
}

/// An output of another set's stack in the same account and region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OutputRef {
    pub set: SetName,
    pub output: String,
}

impl Value {
    pub fn new(text: String) -> Self {
        Self { text, is_secret: false, output: None }
    }

    pub fn from_output(source: OutputRef) -> Self {
        let text = placeholder(&format!("output {} of {}", source.output, source.set));
        Self { text, is_secret: false, output: Some(Box::new(source)) }
    }

    pub fn output(&self) -> Option<&OutputRef> {
        self.output.as_deref()
    }

    /// What it comes to where the output is `text`.
    pub(crate) fn resolved(&self, text: String) -> Self {
        Self { text, is_secret: self.is_secret, output: None }
    }

    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// Ours, or Heat's.
    pub(crate) fn is_mask(&self) -> bool {
        self.text == MASK || self.text == "******"
    }

    /// For people.
    pub fn shown(&self) -> &str {
        if self.is_secret { MASK } else { &self.text }
    }

    /// For drivers and checks only.
    pub fn reveal(&self) -> &str {
        &self.text
    }
}

/// Hides every value: until it has met its template, nobody knows whether one is secret.
impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

/// Explicit values by parameter name. Defaults are never stored.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(BTreeMap<String, Value>);

impl FromIterator<(String, Value)> for Values {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Values {
    pub fn undeclared_by(&self, template: &Template) -> Self {
        self.0
            .iter()
            .filter(|(name, _)| !template.declares(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// These values with `upper` laid over them.
    pub fn under(&self, upper: &Self) -> Self {
        self.0.iter().chain(&upper.0).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Those that `template` declares, marked secret where it says `NoEcho`.
    pub fn declared_by(mut self, template: &Template) -> Self {
        self.0.retain(|name, _| template.declares(name));
        self.marked_by(template)
    }

    pub(crate) fn marked_by(mut self, template: &Template) -> Self {
        for (name, value) in &mut self.0 {
            value.is_secret |= template.parameter(name).is_ok_and(|parameter| parameter.no_echo);
        }
        self
    }

    pub(crate) fn check(&self, template: &Template) -> Result<(), Refusal> {
        self.check_loops(template)?;
        template.check_values(&self.revealed()).map_err(|error| self.refusal(error))
    }

    /// Each by itself, for values that are only a layer.
    pub(crate) fn check_each(&self, template: &Template) -> Result<(), Refusal> {
        self.check_loops(template)?;
        self.iter()
            .try_for_each(|(name, value)| template.parameter(name)?.check(value.reveal()))
            .map_err(|error| self.refusal(error))
    }

    /// The template itself knows only of `NoEcho`, which it may have dropped.
    fn check_loops(&self, template: &Template) -> Result<(), Refusal> {
        let Some((name, _)) = self.iter().find(|(name, value)| value.is_secret && template.loops_over(name)) else {
            return Ok(());
        };
        let problem = format!("`{name}` is still secret, and a loop would show it in logical ids; give it a new value");
        Err(Refusal::invalid("parameters", problem))
    }

    /// A template that has dropped `NoEcho` would quote a value that is still secret.
    fn refusal(&self, mut error: ValueError) -> Refusal {
        if let ValueError::Invalid { name, problem } = &mut error
            && self.get(name).is_some_and(Value::is_secret)
        {
            problem.truncate(problem.find(", but is ").unwrap_or(problem.len()));
        }
        error.into()
    }

    pub(crate) fn revealed(&self) -> stackfleet_template::Values<'_> {
        self.iter().map(|(name, value)| (name, value.reveal())).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Given {
    Value(Value),
    Previous,
}

/// A change to stored values. The default replaces them with none.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueChanges {
    pub given: BTreeMap<String, Given>,
    pub cleared: BTreeSet<String>,
    /// Whether stored values stay that are neither given nor cleared.
    pub keep_others: bool,
}

impl ValueChanges {
    pub(crate) fn none() -> Self {
        Self { keep_others: true, ..Self::default() }
    }

    /// Refuses a name that is neither declared nor stored: it can only be a typo.
    pub(crate) fn check_names(&self, stored: &Values, template: &Template) -> Result<(), Refusal> {
        let mut unstored = self.given.keys().chain(&self.cleared).filter(|name| stored.get(name).is_none());
        Ok(unstored.try_for_each(|name| template.parameter(name).map(drop))?)
    }

    /// The first name whose value is to be kept although it has none, stored or default.
    pub(crate) fn lacks_previous(&self, stored: &Values, template: &Template) -> Option<&str> {
        let has_value =
            |name: &str| stored.get(name).is_some() || template.parameter(name).is_ok_and(|one| one.default.is_some());
        let lacking = |name: &&String| !has_value(name) && self.replacement(name, stored, template).is_none();
        self.given.keys().find(lacking).map(String::as_str)
    }

    pub(crate) fn apply(&self, stored: &Values, template: &Template) -> Values {
        let is_kept =
            |name: &String| self.given.contains_key(name) || (self.keep_others && !self.cleared.contains(name));
        let kept = stored.0.iter().filter(|(name, _)| is_kept(name));
        let given = self.given.keys().filter_map(|name| Some((name, self.replacement(name, stored, template)?)));
        kept.chain(given).map(|(name, value)| (name.clone(), value.clone())).collect::<Values>().declared_by(template)
    }

    /// The new value given for `name`, if any. A client that reads a secret and sends it back
    /// sends the mask, which must never become the value.
    fn replacement(&self, name: &str, stored: &Values, template: &Template) -> Option<&Value> {
        let Some(Given::Value(value)) = self.given.get(name) else { return None };
        let previous = stored.get(name);
        let is_secret = previous.is_some_and(Value::is_secret) || template.parameter(name).is_ok_and(|one| one.no_echo);
        let is_resent = previous.is_some_and(|previous| previous.text == value.text);
        (!(is_resent || is_secret && value.is_mask())).then_some(value)
    }
}

/// Where a stack's value comes from. Later ones win.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueSource {
    Default,
    Environment,
    Set,
    Rule,
    Override,
}

/// The value of each parameter, in the template's order. `layers` go from weakest to strongest.
pub(crate) fn effective_values(
    template: &Template,
    layers: &[(ValueSource, &Values)],
) -> Vec<(String, Value, ValueSource)> {
    template
        .parameters()
        .filter_map(|parameter| {
            let explicit =
                layers.iter().rev().find_map(|(source, values)| Some((values.get(&parameter.name)?.clone(), *source)));
            let (mut value, source) =
                explicit.or_else(|| Some((Value::new(parameter.default.clone()?), ValueSource::Default)))?;
            value.is_secret |= parameter.no_echo;
            Some((parameter.name.clone(), value, source))
        })
        .collect()
}
