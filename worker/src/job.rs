//! One task, with all that a driver needs to carry it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackfleet_proto::v1::{Assignment, Task, TaskParameter};
use stackfleet_template::Values;

use crate::lease::Lease;
use crate::templates::Source;

const MASK: &str = "****";

pub(crate) struct Job {
    /// What it shares with the other tasks of its operation.
    pub assignment: Arc<Assignment>,
    pub task: Task,
    pub source: Arc<Source>,
    pub lease: Lease,
}

/// A stack that matches its template.
#[derive(Debug, Default)]
pub(crate) struct Deployed {
    pub stack_id: String,
    pub outputs: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub reason: String,
    /// Empty if there is no stack.
    pub stack_id: String,
    /// Whether it is certain that nothing was changed.
    pub is_untouched: bool,
}

impl Failure {
    pub fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), stack_id: String::new(), is_untouched: false }
    }

    pub fn untouched(reason: impl ToString) -> Self {
        Self { is_untouched: true, ..Self::new(reason) }
    }

    /// In the form that AWS gives a stack instance's status reason.
    pub fn of_resource(logical_id: &str, type_name: &str, reason: impl std::fmt::Display) -> Self {
        Self::new(format!("ResourceLogicalId:{logical_id}, ResourceType:{type_name}, ResourceStatusReason:{reason}"))
    }
}

impl Job {
    /// The set's, and then the instance's own, which win.
    fn parameters(&self) -> impl Iterator<Item = &TaskParameter> {
        self.assignment.parameters.iter().chain(&self.task.parameters)
    }

    /// The explicit values. The template has the defaults.
    pub fn values(&self) -> Values<'_> {
        self.parameters().map(|parameter| (parameter.name.as_str(), parameter.value.as_str())).collect()
    }

    /// The explicit values, with secrets masked.
    pub fn shown_values(&self) -> BTreeMap<String, String> {
        let shown =
            |one: &TaskParameter| (one.name.clone(), if one.secret { MASK.to_owned() } else { one.value.clone() });
        self.parameters().map(shown).collect()
    }

    /// Hides this task's secrets in text that leaves the worker. Clouds quote values in their errors.
    pub fn scrub(&self, text: &mut String) {
        let given = self.parameters().filter(|parameter| parameter.secret).map(|parameter| parameter.value.as_str());
        let defaults =
            self.source.template.parameters().filter(|one| one.no_echo).filter_map(|one| one.default.as_deref());
        let mut forms: Vec<String> = given.chain(defaults).flat_map(forms_of).filter(|form| !form.is_empty()).collect();
        // One secret may contain another, and must not be left half visible.
        forms.sort_unstable_by_key(|form| std::cmp::Reverse(form.len()));
        for form in forms {
            *text = text.replace(&form, MASK);
        }
    }
}

/// The value as it is, as JSON would quote it, and item by item in case it is a list.
fn forms_of(secret: &str) -> impl Iterator<Item = String> {
    const SHORTEST_ITEM: usize = 4;
    let quoted = serde_json::Value::from(secret).to_string();
    let items = secret.split(',').map(str::trim).filter(|item| item.len() >= SHORTEST_ITEM);
    [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()].into_iter().chain(items.map(str::to_owned))
}
