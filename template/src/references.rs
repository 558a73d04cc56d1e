//! Checks that every name refers to something, and sorts conditions and resources by need.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::body::Body;
use crate::diagnostic::{Diagnostic, Position, did_you_mean};
use crate::evaluate::PSEUDO_PARAMETERS;
use crate::expression::{Expression, Form, Function};
use crate::order::dependency_order;
use crate::parameter::Parameter;
use crate::rules::Rule;

/// Hints cost time, and nobody reads this many problems.
const MAX_PROBLEMS: usize = 20;

/// Leaves `body`'s conditions and resources in dependency order, unless they have a cycle.
pub(crate) fn link(
    body: &mut Body,
    parameters: &IndexMap<String, Parameter>,
    rules: &[Rule],
    problems: &mut Vec<Diagnostic>,
) {
    let mut linker = Linker { body, parameters, problems };

    rules.iter().flat_map(Rule::expressions).for_each(|rule| drop(linker.scan_before_resources(rule)));
    let condition_needs: Vec<_> =
        body.conditions.values().map(|condition| linker.scan_before_resources(condition)).collect();
    let mut resource_needs = Vec::new();
    for (name, resource) in &body.resources {
        if parameters.contains_key(name) {
            linker.problems.push(resource.at.error(format!("`{name}` is both a parameter and a resource")));
        }
        let mut needs = Needs::default();
        resource.expressions().for_each(|expression| linker.scan(expression, &mut needs));
        for (at, other) in &resource.depends_on {
            needs.resources.extend(linker.find("resource", other, &body.resources, *at));
        }
        resource_needs.push(needs.resources);
    }
    for expression in body.outputs.values().flat_map(|output| output.expressions()) {
        linker.scan(expression, &mut Needs::default());
    }

    problems.extend(sort(&mut body.conditions, &condition_needs, |condition| condition.at).err());
    problems.extend(sort(&mut body.resources, &resource_needs, |resource| resource.at).err());
}

/// Indexes into the body's conditions and resources.
#[derive(Default)]
struct Needs {
    conditions: BTreeSet<usize>,
    resources: BTreeSet<usize>,
}

struct Linker<'a> {
    body: &'a Body,
    parameters: &'a IndexMap<String, Parameter>,
    problems: &'a mut Vec<Diagnostic>,
}

impl Linker<'_> {
    /// Scans a rule or condition, and returns the conditions that it needs.
    fn scan_before_resources(&mut self, expression: &Expression) -> BTreeSet<usize> {
        let mut needs = Needs::default();
        self.scan(expression, &mut needs);
        if let Some((name, _)) = needs.resources.first().and_then(|&index| self.body.resources.get_index(index)) {
            let message = format!("conditions and rules are decided before resource `{name}` exists");
            self.problems.push(expression.at.error(message));
        }
        needs.conditions
    }

    fn scan(&mut self, expression: &Expression, needs: &mut Needs) {
        let body = self.body;
        expression.walk(&mut |Expression { at, form }| match form {
            Form::Condition(name) => needs.conditions.extend(self.find("condition", name, &body.conditions, *at)),
            Form::Call(function, arguments) => match (function, arguments.first().and_then(Expression::as_literal)) {
                (Function::Ref, Some(name)) => needs.resources.extend(self.find_referent(&name, *at)),
                (Function::GetAtt, Some(name)) => {
                    needs.resources.extend(self.find("resource", &name, &body.resources, *at));
                }
                (Function::FindInMap, Some(name)) => drop(self.find("mapping", &name, &body.mappings, *at)),
                _ => {}
            },
            _ => {}
        });
    }

    fn find<T>(&mut self, kind: &str, name: &str, known: &IndexMap<String, T>, at: Position) -> Option<usize> {
        let index = known.get_index_of(name);
        if index.is_none() {
            self.report_unknown(kind, name, known.keys().map(String::as_str), at);
        }
        index
    }

    fn find_referent(&mut self, name: &str, at: Position) -> Option<usize> {
        let index = self.body.resources.get_index_of(name);
        if index.is_none() && !self.parameters.contains_key(name) && !PSEUDO_PARAMETERS.contains(&name) {
            let declared = self.parameters.keys().chain(self.body.resources.keys()).map(String::as_str);
            self.report_unknown("parameter or resource", name, declared.chain(PSEUDO_PARAMETERS), at);
        }
        index
    }

    fn report_unknown<'n>(&mut self, kind: &str, name: &str, known: impl Iterator<Item = &'n str>, at: Position) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(at.error(format!("no {kind} is named `{name}`{}", did_you_mean(name, known))));
        }
    }
}

fn sort<T>(
    entries: &mut IndexMap<String, T>,
    needs: &[BTreeSet<usize>],
    position: impl Fn(&T) -> Position,
) -> Result<(), Diagnostic> {
    let order = dependency_order(needs).map_err(|cycle| {
        let round = cycle.iter().chain(cycle.first()).filter_map(|&index| entries.get_index(index));
        let names: Vec<_> = round.map(|(name, _)| name.as_str()).collect();
        position(&entries[cycle[0]]).error(format!("circular dependency: {}", names.join(" -> ")))
    })?;
    let mut unsorted: Vec<_> = entries.drain(..).map(Some).collect();
    entries.extend(order.into_iter().filter_map(|index| unsorted[index].take()));
    Ok(())
}
