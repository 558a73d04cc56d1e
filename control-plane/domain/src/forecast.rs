//! What an operation would do, for people to read first. It asks the same rules that the operation will.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use sha2::{Digest as _, Sha256};
use stackfleet_template::{ResourceChange, ResourceEffect, Side, Template, compare};

use crate::admission::Start;
use crate::definition::Definition;
use crate::ids::{AccountId, Region, Revision, WaveName};
use crate::instance::Instance;
use crate::operation::Action;
use crate::organization::Organization;
use crate::outcome::{Outcome, Verdict};
use crate::plan::Work;
use crate::stack_set::StackSet;
use crate::values::{Value, ValueSource, Values};

const NAMED_INSTANCES: usize = 1_000;
/// Each costs two evaluations of a template. Past them, groups have their parameters and no resources.
const MOST_COMPARISONS: usize = 5_000;

/// In the order in which people should hear of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    Delete,
    Release,
    Create,
    Update,
    Import,
    Check,
    Fail,
    Skip,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Changes {
    /// Name, before and after, as they may be shown.
    pub parameters: Vec<(String, Option<String>, Option<String>)>,
    pub resources: Vec<ResourceChange>,
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub effect: Effect,
    pub reason: String,
    pub changes: Changes,
    pub members: Members,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Members {
    pub by_region: BTreeMap<Region, u32>,
    /// The first of them.
    pub named: Vec<(AccountId, Region)>,
}

#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub creates_set: bool,
    pub set_changes: Vec<String>,
    pub groups: Vec<Group>,
    pub untouched: u32,
    pub excluded_accounts: u32,
    pub waves: Vec<(WaveName, u32)>,
    pub caveats: Vec<String>,
    pub fingerprint: String,
}

/// What a driver said of one instance, or why it could not.
pub type Preview = Result<Vec<ResourceChange>, String>;

/// A stack's definition, and the values that are laid over it.
#[derive(Clone, Copy)]
pub struct Deployment<'a> {
    pub definition: &'a Definition,
    pub template: &'a Template,
    pub values: &'a Values,
}

/// All that decides what happens to a target, but for its account.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Case {
    effect: Effect,
    reason: String,
    region: Region,
    before: Option<(Revision, Values)>,
    after: Option<Values>,
    /// An attempt has failed there since, and may have left anything.
    is_disturbed: bool,
}

/// Takes the targets one by one, so that it holds each distinct case and not each instance.
#[derive(Default)]
pub struct Forecaster {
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

impl Members {
    pub fn count(&self) -> u32 {
        self.by_region.values().sum()
    }

    fn add(&mut self, (region, count): (&Region, u32), named: impl IntoIterator<Item = (AccountId, Region)>) {
        *self.by_region.entry(region.clone()).or_default() += count;
        self.named.extend(named.into_iter().take(NAMED_INSTANCES - self.named.len()));
    }
}

impl Forecaster {
    /// `instance` has the placement that it would be given, and `template` is that of `start`.
    pub fn note(
        &mut self,
        (start, organization): (&Start, Option<&Organization>),
        (instance, exists): (&Instance, bool),
        (template, inputs): (&Template, Result<Values, String>),
        preview: Option<Preview>,
    ) {
        let (plan, Instance { account, region, .. }) = (&start.plan, instance);
        let deployed =
            instance.deployed_revision.map(|revision| (revision, instance.deployed_values.under(&instance.inputs)));
        let (mut before, mut after, mut reason) = (None, None, String::new());
        let effect = match (plan.work(instance, 1, (template, inputs), organization), plan.action) {
            _ if plan.retain_stacks => Effect::Release,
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
        self.cases.entry((case, preview)).or_default().add((region, 1), [(account.clone(), region.clone())]);
    }

    /// Those that [`Forecaster::finish`] needs.
    pub fn revisions(&self) -> BTreeSet<Revision> {
        self.cases.keys().filter_map(|(case, _)| Some(case.before.as_ref()?.0)).collect()
    }

    /// `before` is absent for a new set. The fingerprint holds a plain hash of secrets, and must be keyed.
    pub fn finish(
        mut self,
        (before, instances): (Option<&StackSet>, u32),
        (start, template): (&Start, &Template),
        releases: &BTreeMap<Revision, (&Definition, &Template)>,
    ) -> Forecast {
        let Start { set, preferences, plan, .. } = start;
        let identity = before.map(|before| (before.uuid, before.revision));
        let terms = (identity, set.driver, &set.definition, &plan.settings, &set.rules, preferences, &plan.cohorts);
        self.digest.write(&serde_json::to_vec(&terms).expect("stored types have only strings as keys"));
        let mut groups = BTreeMap::<_, Members>::new();
        for (index, ((case, preview), members)) in self.cases.into_iter().enumerate() {
            let was = case.before.as_ref().and_then(|(revision, values)| {
                releases.get(revision).map(|&(definition, template)| Deployment { definition, template, values })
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
            groups
                .entry((case.effect, case.reason, changes))
                .or_default()
                .add((&case.region, members.count()), members.named);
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
        Forecast {
            creates_set: before.is_none(),
            set_changes: differences.collect(),
            groups,
            untouched: instances.saturating_sub(self.existing),
            fingerprint: hex::encode(self.digest.0.finalize()),
            ..Forecast::default()
        }
    }
}

impl Deployment<'_> {
    fn effective(&self) -> Values {
        let all = self.definition.effective(self.template, &[(ValueSource::Override, self.values)]);
        all.into_iter().map(|(name, value, _)| (name, value)).collect()
    }
}

impl Changes {
    /// For a stack in any account and region.
    pub fn between(before: Deployment<'_>, after: Deployment<'_>) -> Self {
        let mut changes = Self::of_values(Some(before), Some(after));
        changes.add_resources(Some(before), Some(after), None);
        changes
    }

    fn destroys(&self) -> bool {
        self.resources.iter().any(|change| matches!(change.effect, ResourceEffect::Remove | ResourceEffect::Replace))
    }

    fn of_values(before: Option<Deployment<'_>>, after: Option<Deployment<'_>>) -> Self {
        let Some(after) = after else { return Self::default() };
        let (was, will_be) = (before.map(|before| before.effective()).unwrap_or_default(), after.effective());
        let names: BTreeSet<_> = was.iter().chain(will_be.iter()).map(|(name, _)| name).collect();
        let parameters = names.into_iter().filter_map(|name| {
            let sides = [was.get(name), will_be.get(name)];
            let is_secret = sides.into_iter().flatten().any(Value::is_secret);
            let [was, will_be] = sides.map(|side| {
                side.map(|value| if is_secret { stackfleet_template::MASK } else { value.reveal() }.to_owned())
            });
            (sides[0].map(Value::reveal) != sides[1].map(Value::reveal)).then(|| (name.to_owned(), was, will_be))
        });
        let tags = before.filter(|before| before.definition.tags != after.definition.tags);
        Self {
            parameters: parameters.collect(),
            resources: Vec::new(),
            remarks: Vec::from_iter(
                tags.map(|_| "the stack's tags change, and so do those of its resources".to_owned()),
            ),
        }
    }

    fn add_resources(
        &mut self,
        before: Option<Deployment<'_>>,
        after: Option<Deployment<'_>>,
        region: Option<&Region>,
    ) {
        let values = [before, after].map(|side| side.map(|side| side.effective()).unwrap_or_default());
        let values = [values[0].revealed(), values[1].revealed()];
        let [was, will_be] = [(before, &values[0]), (after, &values[1])]
            .map(|(side, values)| side.map(|side| Side { template: side.template, values }));
        self.resources = compare(was, will_be, region.map(|region| (region.as_str(), region.partition())));
        let Some(after) = after else { return };
        if let Some(name) = after.template.macro_name() {
            self.remarks.push(format!("only the cloud knows what the macro {name} makes of the template"));
        }
        if before.is_some_and(|before| before.definition.environment != after.definition.environment) {
            self.remarks.push("the environment or its files change, and only Heat knows to what effect".to_owned());
        }
    }
}
