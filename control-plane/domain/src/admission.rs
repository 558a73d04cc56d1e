//! Turns a request into what its operation will do.
//!
//! This runs twice: at submission, to refuse at once what is wrong, and when the operation starts,
//! against the set as the operations before it left it.

use stackfleet_template::Template;

use crate::operation::{Action, Change, Request};
use crate::plan::Plan;
use crate::preferences::{Amount, ConcurrencyMode, Preferences};
use crate::refusal::Refusal;
use crate::selection::Selection;
use crate::stack_set::StackSet;
use crate::targets::{IfMissing, TargetRule};
use crate::values::Values;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Start {
    /// The set with the request's changes, which stay even if the operation fails.
    pub set: StackSet,
    pub plan: Plan,
    pub selection: Selection,
    pub preferences: Preferences,
    pub notices: Vec<String>,
}

/// `template` is the request's if it brings one, and otherwise the set's.
pub fn resolve(request: &Request, action: Action, set: &StackSet, template: &Template) -> Result<Start, Refusal> {
    request.preferences.check()?;
    let mut notices = Vec::new();
    let set = match request.patch() {
        Some(patch) => set.patched(patch, template, &mut notices)?,
        None => set.clone(),
    };

    let (selection, overrides) = match &request.change {
        Change::UpdateSet { targets, .. } => {
            let targets = targets.as_ref().map(|targets| targets.resolve(&set, IfMissing::Refuse)).transpose()?;
            (Selection::Operable(targets), None)
        }
        Change::Apply { rules, .. } => {
            (Selection::Behind { targets: TargetRule::resolve(rules, &set, template)?, revision: set.revision }, None)
        }
        Change::CreateInstances { targets, overrides } => {
            (Selection::Named(targets.resolve(&set, IfMissing::Create)?), overrides.clone())
        }
        Change::UpdateInstances { targets, overrides } => {
            (Selection::Named(targets.resolve(&set, IfMissing::Refuse)?), overrides.clone())
        }
        Change::DeleteInstances { targets, .. } => (Selection::Named(targets.resolve(&set, IfMissing::Ignore)?), None),
    };
    if let Some(changes) = &overrides {
        changes.check_names(&Values::default(), template)?;
        set.definition.values.under(&changes.apply(&Values::default(), template)).check(template)?;
    }

    let retain_stacks = matches!(request.change, Change::DeleteInstances { retain_stacks: true, .. });
    let preferences = if retain_stacks {
        // No stack is touched, so there is nothing to be careful about.
        Preferences {
            max_concurrent: Some(Amount::Percentage(100)),
            concurrency_mode: Some(ConcurrencyMode::Soft),
            ..Preferences::default()
        }
    } else if request.preferences.is_empty() {
        set.settings.default_preferences.clone()
    } else {
        request.preferences.clone()
    };
    let mut settings = set.settings.clone();
    settings.disable_rollback = request.disable_rollback.unwrap_or(settings.disable_rollback);
    let plan = Plan { action, revision: set.revision, settings, overrides, retain_stacks };
    Ok(Start { set, plan, selection, preferences, notices })
}
