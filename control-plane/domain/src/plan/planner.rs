//! What an operation would do, for people to read first. It asks the same rules that the operation will.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use sha2::{Digest as _, Sha256};
use stackfleet_template::{ResourceChange, Template};

use super::changes::{Changes, Deployment};
use super::summary::{Effect, Group, Members, Plan};
use crate::ids::{Region, Revision};
use crate::instance::{Instance, Outcome, Verdict};
use crate::operation::{Attempt, Execution, Start, Work};
use crate::set::{Definition, StackSet};
use crate::status::Action;
use crate::values::Values;

/// The most cases whose resources are compared, since each costs two evaluations of a template. Further cases show only
/// their parameters.
const MOST_COMPARISONS: usize = 5_000;

/// What a driver said of one instance, or why it could not.
pub type Preview = Result<Vec<ResourceChange>, String>;

/// One of an operation's targets.
pub struct PlannedTarget<'a> {
    /// The first attempt at the target. Its instance has the placement that listing would give it.
    pub attempt: Attempt<'a>,
    /// False if the operation would create the instance.
    pub exists: bool,
    pub preview: Option<Preview>,
}

/// The request that is being planned, and the set as it stands.
pub struct PlannedChange<'a> {
    /// The set as it stands, or `None` if the request creates it.
    pub before: Option<&'a StackSet>,
    /// How many instances the set has.
    pub instances: u32,
    pub start: &'a Start,
    /// The template of the set in `start`.
    pub template: &'a Template,
    /// The definition and template of each of [`Planner::revisions`].
    pub revisions: &'a BTreeMap<Revision, (&'a Definition, &'a Template)>,
}

/// All that decides what happens to a target, but for its account.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Case {
    effect: Effect,
    reason: String,
    region: Region,
    before: Option<(Revision, Values)>,
    after: Option<Values>,
    /// An attempt has failed since the last successful deployment, so the stack may be in any state.
    is_disturbed: bool,
}

/// Builds a dry run from the targets, one by one. It keeps each distinct case rather than each instance.
#[derive(Default)]
pub struct Planner {
    cases: BTreeMap<(Case, Option<Preview>), Members>,
    existing: u32,
    digest: Fingerprint,
}

#[derive(Default)]
struct Fingerprint(Sha256);

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the whole digest is taken instead")
    }
}

impl Planner {
    /// Notes what `execution` would do with one target.
    pub fn note(&mut self, execution: &Execution, target: PlannedTarget<'_>) {
        let PlannedTarget { attempt, exists, preview } = target;
        let instance @ Instance { account, region, .. } = attempt.instance;
        let deployed =
            instance.deployed_revision.map(|revision| (revision, instance.deployed_values.under(&instance.inputs)));
        let (mut before, mut after, mut reason) = (None, None, String::new());
        let effect = match (execution.work(attempt), execution.action) {
            _ if execution.retain_stacks => Effect::Release,
            (Work::Settle(Outcome { verdict, reason: why, .. }), _) => {
                reason = why;
                if matches!(verdict, Verdict::Failed(_)) { Effect::Fail } else { Effect::Skip }
            }
            (_, Action::Import) => Effect::Import,
            (_, Action::DetectDrift | Action::Preview) => Effect::Check,
            (_, Action::Delete) => {
                before = deployed;
                Effect::Delete
            }
            (Work::Run { values, .. }, Action::Create | Action::Update) => {
                (before, after) = (deployed, Some(values));
                if before.is_some() { Effect::Update } else { Effect::Create }
            }
        };
        let is_disturbed = after.is_some() && !instance.is_intact && (before.is_some() || instance.stack_id.is_some());
        let case = Case { effect, reason, region: region.clone(), before, after, is_disturbed };
        (account, &case).hash(&mut self.digest);
        self.existing += u32::from(exists);
        let preview = preview.filter(|_| effect == Effect::Update);
        self.cases.entry((case, preview)).or_default().add(region, 1, [(account.clone(), region.clone())]);
    }

    /// The deployed revisions whose definitions [`Planner::finish`] needs.
    pub fn revisions(&self) -> BTreeSet<Revision> {
        self.cases.keys().filter_map(|(case, _)| Some(case.before.as_ref()?.0)).collect()
    }

    /// Builds the plan. Its fingerprint is a plain hash that covers secrets, so the caller must key it before showing
    /// it.
    pub fn finish(mut self, change: PlannedChange<'_>) -> Plan {
        let PlannedChange { before, instances, start, template, revisions } = change;
        let Start { set, preferences, execution, .. } = start;
        let identity = before.map(|before| (before.uuid, before.revision));
        let terms =
            (identity, set.driver, &set.definition, &execution.settings, &set.rules, preferences, &execution.cohorts);
        self.digest.write(&serde_json::to_vec(&terms).expect("stored types have only strings as keys"));
        let mut groups = BTreeMap::<_, Members>::new();
        for (index, ((case, preview), members)) in self.cases.into_iter().enumerate() {
            let was = case.before.as_ref().and_then(|(revision, values)| {
                revisions.get(revision).map(|&(definition, template)| Deployment { definition, template, values })
            });
            let will_be =
                case.after.as_ref().map(|values| Deployment { definition: &set.definition, template, values });
            let mut changes = Changes::of_values(was, will_be);
            match preview {
                Some(Ok(resources)) => changes.resources = resources,
                _ if index >= MOST_COMPARISONS => {
                    changes.remarks.push("there are too many different cases to compare resources".to_owned())
                }
                failed => {
                    changes.add_resources(was, will_be, Some(&case.region));
                    changes.remarks.extend(
                        failed.and_then(Result::err).map(|reason| format!("the driver could not say: {reason}")),
                    );
                }
            }
            changes.remarks.extend(
                case.is_disturbed
                    .then(|| "its last deployment failed, so it may differ from what is compared here".to_owned()),
            );
            groups.entry((case.effect, case.reason, changes)).or_default().add(
                &case.region,
                members.count(),
                members.named,
            );
        }
        let mut groups: Vec<_> = groups
            .into_iter()
            .map(|((effect, reason, changes), members)| Group { effect, reason, changes, members })
            .collect();
        groups.sort_by_key(|group| {
            (
                group.effect != Effect::Delete,
                !group.changes.destroys(),
                group.effect,
                std::cmp::Reverse(group.members.count()),
            )
        });
        let differences = before.into_iter().flat_map(|before| {
            let settings = set
                .settings
                .differences(&before.settings)
                .into_iter()
                .chain((set.rules != before.rules).then_some("targets"));
            set.definition.differences(&before.definition).into_iter().chain(settings.map(str::to_owned))
        });
        Plan {
            creates_set: before.is_none(),
            set_changes: differences.collect(),
            groups,
            untouched: instances.saturating_sub(self.existing),
            fingerprint: hex::encode(self.digest.0.finalize()),
            ..Plan::default()
        }
    }
}
