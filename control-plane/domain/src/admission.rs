//! Turns a request into what its operation will do.
//!
//! This runs twice: at submission, to refuse at once what is wrong, and when the operation starts,
//! against the set as the operations before it left it.

use std::collections::BTreeMap;

use stackfleet_template::Template;

use crate::ids::{AccountId, Region, Revision};
use crate::import;
use crate::operation::{Action, Change, Request};
use crate::organization::Organization;
use crate::plan::Plan;
use crate::preferences::{Amount, ConcurrencyMode, Preferences};
use crate::refusal::Refusal;
use crate::rollout::Rollout;
use crate::rules::{Rules, TargetRule};
use crate::selection::Selection;
use crate::settings::{Peer, PermissionModel};
use crate::stack_set::{History, Population, StackSet};
use crate::targets::{IfMissing, Targets};
use crate::values::Values;
use crate::waves::{Cohort, Wave};

/// What a request meets, besides its set.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances<'a> {
    pub organization: Option<&'a Organization>,
    pub population: &'a Population,
    /// Needed only if the request names dependencies.
    pub peers: &'a [Peer],
    /// Needed only for a rollback.
    pub history: &'a History,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Start {
    /// The set with the request's changes, which stay even if the operation fails.
    pub set: StackSet,
    pub plan: Plan,
    pub selection: Selection,
    pub preferences: Preferences,
    pub notices: Vec<String>,
}

impl Start {
    /// It has yet to list its targets.
    pub fn rollout(&self, population: &Population) -> Rollout {
        let (cohorts, regions) = (&self.plan.cohorts, self.selection.regions(population));
        let sizes = if cohorts.is_empty() { Vec::new() } else { self.selection.region_sizes(population) };
        // With stacks retained none is touched, so there is nothing to be careful about.
        let (max_concurrent, concurrency_mode) = (Some(Amount::Percentage(100)), Some(ConcurrencyMode::Soft));
        let unhindered = Preferences { max_concurrent, concurrency_mode, ..Preferences::default() };
        Rollout::in_waves(
            if self.plan.retain_stacks { &unhindered } else { &self.preferences },
            cohorts,
            &regions,
            &sizes,
        )
    }

    /// Checks the values that an instance would get. Returns a notice if some of its overrides would be dropped.
    pub fn check_instance(&self, layers: &Layers, template: &Template) -> Result<Option<String>, Refusal> {
        let Layers { account, region, rule_values, overrides } = layers;
        let values = rule_values.under(&self.plan.overrides_after(overrides, template)).declared_by(template);
        let checked = self.set.definition.check_with(&values, template);
        checked.map_err(|refusal| {
            Refusal::invalid(
                format!("the instance in account {account}, region {region}, has values of its own"),
                refusal,
            )
        })?;
        let dropped: Vec<_> = overrides.iter().map(|(name, _)| name).filter(|name| !template.declares(name)).collect();
        Ok((!dropped.is_empty())
            .then(|| format!("overrides dropped because the template no longer declares them: {}", dropped.join(", "))))
    }
}

/// The values that some instances have on top of their set's, and one of those instances.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layers {
    pub account: AccountId,
    pub region: Region,
    pub rule_values: Values,
    pub overrides: Values,
}

impl<'a> Circumstances<'a> {
    /// No organization, no instances and no other sets.
    pub const NONE: Circumstances<'static> =
        Circumstances { organization: None, population: &Population::new(), peers: &[], history: &History::new() };

    /// What a service-managed set needs.
    pub(crate) fn trusted(&self) -> Result<&'a Organization, Refusal> {
        Some(self.organization.ok_or(Refusal::NoOrganization)?)
            .filter(|known| known.access.is_trusted)
            .ok_or(Refusal::NoTrustedAccess)
    }
}

/// `template` is that of [`Request::template`].
pub fn resolve(
    request: &Request,
    action: Action,
    before: &StackSet,
    template: &Template,
    circumstances: &Circumstances<'_>,
) -> Result<Start, Refusal> {
    request.preferences.check()?;
    let mut notices = Vec::new();
    let mut set = match request.patch() {
        Some(patch) => before.patched(patch, template, circumstances, &mut notices)?,
        None => before.clone(),
    };
    if let (Change::Rollback { only_from, .. }, Some(to)) = (&request.change, request.restores(before.revision)) {
        if only_from.is_some_and(|failed| failed != before.revision) {
            return Err(Refusal::invalid("rollback", "nothing was done, because the set has been changed again since"));
        }
        set = before.rolled_back(to, template, circumstances)?;
    }
    if set.settings.permission_model == PermissionModel::ServiceManaged {
        circumstances.trusted()?;
    }
    if set.definition.is_awaited()
        && !matches!(request.change, Change::Import { defines_set: true, .. } | Change::DeleteInstances { .. })
    {
        return Err(Refusal::invalid(
            "template",
            "the set has none, because the stack that it was made from has not been read; give it one",
        ));
    }
    let is_revised = set.revision != before.revision;
    let selection = select(&request.change, &mut set, is_revised, template, circumstances, &mut notices)?;

    let mut plan = Plan {
        action,
        revision: set.revision,
        settings: set.settings.clone(),
        overrides: None,
        retain_stacks: false,
        imports: Vec::new(),
        held_back: BTreeMap::new(),
        cohorts: cohorts(request, &set, circumstances)?,
        draft: request.is_preview.then(|| set.definition.clone()),
        fallback: Some(before.revision).filter(|_| {
            is_revised && set.settings.rollback_on_failure && request.patch().is_some() && action == Action::Update
        }),
    };
    plan.settings.disable_rollback = request.disable_rollback.unwrap_or(set.settings.disable_rollback);
    match &request.change {
        Change::CreateInstances { overrides: Some(changes), .. }
        | Change::UpdateInstances { overrides: Some(changes), .. } => {
            changes.check_names(&Values::default(), template)?;
            if !changes.keep_others {
                set.definition.check_with(&changes.apply(&Values::default(), template), template)?;
            }
            changes.apply(&Values::default(), template).check_each(template)?;
            plan.overrides = Some(changes.clone());
        }
        Change::Leave { retain_stacks, .. } => {
            plan.retain_stacks = *retain_stacks || set.settings.auto_deployment.retain_stacks
        }
        Change::DeleteInstances { retain_stacks, .. } => plan.retain_stacks = *retain_stacks,
        Change::Import { stacks, .. } => plan.set_imports(stacks),
        Change::Retry(retry) => (plan.overrides, plan.retain_stacks) = (retry.overrides.clone(), retry.retain_stacks),
        _ => {}
    }
    notices.extend(plan.cohorts.iter().filter_map(|cohort| cohort.miss_notice(&selection, circumstances.population)));
    Ok(Start { preferences: preferences(request, &plan), set, plan, selection, notices })
}

fn cohorts(request: &Request, set: &StackSet, circumstances: &Circumstances<'_>) -> Result<Vec<Cohort>, Refusal> {
    let of_set = request.patch().map(|_| &set.settings.waves);
    let waves = request.waves.as_ref().or(of_set).filter(|_| !request.is_preview).map_or(&[][..], Vec::as_slice);
    Wave::check(waves, circumstances.organization)?;
    Ok(Wave::cohorts(waves, circumstances.organization))
}

fn preferences(request: &Request, plan: &Plan) -> Preferences {
    if request.is_preview {
        return Preferences::for_reading();
    }
    let named = [&request.preferences, &plan.settings.default_preferences]
        .into_iter()
        .find(|preferences| !preferences.is_empty());
    named.cloned().or_else(|| request.change.movement().map(|movement| movement.preferences())).unwrap_or_default()
}

/// Also has `set` remember or forget the targets.
fn select(
    change: &Change,
    set: &mut StackSet,
    is_revised: bool,
    template: &Template,
    circumstances: &Circumstances<'_>,
    notices: &mut Vec<String>,
) -> Result<Selection, Refusal> {
    let Circumstances { organization, population, .. } = *circumstances;
    Ok(match change {
        Change::UpdateSet { targets, .. } => Selection::Operable(
            targets.as_ref().map(|targets| targets.resolve(set, IfMissing::Refuse, circumstances)).transpose()?,
        ),
        Change::Apply { rules, .. } => apply(rules, set, is_revised, template, organization, notices)?,
        Change::Prune { rules, spared, .. } => {
            let (mut targets, _) =
                Rules::of_manifest(rules, template).targets(set.settings.permission_model, organization)?;
            targets.grids.extend(spared.grids.clone());
            Selection::Outside(targets)
        }
        Change::CreateInstances { targets, .. } => {
            let resolved = targets.resolve(set, IfMissing::Create, circumstances)?;
            set.rules.remember(&resolved)?;
            Selection::Named(resolved)
        }
        Change::UpdateInstances { targets, .. } => {
            Selection::Named(targets.resolve(set, IfMissing::Refuse, circumstances)?)
        }
        Change::DeleteInstances { targets, .. } => {
            let resolved = targets.resolve(set, IfMissing::Ignore, circumstances)?;
            organization.inspect(|organization| set.rules.forget(targets, organization));
            Selection::Named(resolved)
        }
        Change::DetectDrift => Selection::All,
        Change::Rollback { to, .. } => {
            let alike = set.revisions_like_this(circumstances);
            let before = Revision(set.revision.0 - u32::from(is_revised) - 1);
            Selection::Astray { revision: to.unwrap_or(before), alike }
        }
        // An instance that was deployed again after its delete failed is wanted.
        Change::Retry(retry) => Selection::Unsuccessful {
            targets: retry.targets.clone(),
            since: retry.overtaken.filter(|_| retry.action == Action::Delete),
        },
        Change::Import { stacks, units, .. } => {
            let resolved = import::targets(stacks, units, set, organization)?;
            set.rules.remember(&resolved)?;
            Selection::Named(resolved)
        }
        // It was turned off while this waited.
        Change::Join(_) | Change::Leave { .. } if !set.settings.auto_deployment.is_enabled => {
            Selection::Named(Targets::default())
        }
        Change::Join(movement) => movement.arrivals(set, circumstances.trusted()?),
        Change::Leave { movement, .. } => movement.departures(set, circumstances.trusted()?, population),
    })
}

fn apply(
    given: &[TargetRule],
    set: &mut StackSet,
    is_revised: bool,
    template: &Template,
    organization: Option<&Organization>,
    notices: &mut Vec<String>,
) -> Result<Selection, Refusal> {
    const NAMED: usize = 5;
    Rules::check(given, set, template, organization)?;
    let rules = Rules::of_manifest(given, template);
    let (targets, dropped) = rules.targets(set.settings.permission_model, organization)?;
    if !dropped.is_empty() {
        let names: Vec<_> = dropped
            .iter()
            .take(NAMED)
            .map(ToString::to_string)
            .chain((dropped.len() > NAMED).then(|| "…".to_owned()))
            .collect();
        notices.push(format!(
            "left out, because a service-managed set deploys to member accounts only: {}",
            names.join(", ")
        ));
    }
    if set.settings.permission_model == PermissionModel::ServiceManaged {
        set.rules = rules;
    }
    // A new revision skips them visibly. Without one there is nothing new to say about them.
    let known = organization.filter(|_| !is_revised);
    let resting = known
        .into_iter()
        .flat_map(|known| known.accounts().keys().filter(|id| known.is_suspended(id)))
        .cloned()
        .collect();
    Ok(Selection::Behind { targets, revision: set.revision, resting })
}
