//! Which value a stack gets, where several layers give its parameter one.

use stackfleet_template::Template;

use super::value::{Value, Values};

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
