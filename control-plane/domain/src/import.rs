//! Taking existing stacks into a set.

use std::collections::{BTreeMap, BTreeSet};

use stackfleet_template::{Template, is_same_template};

use crate::definition::Definition;
use crate::ids::{Digest, StackId, UnitId};
use crate::organization::Organization;
use crate::refusal::Refusal;
use crate::settings::PermissionModel;
use crate::stack_set::{SetPatch, StackSet};
use crate::target_spec::{AccountFilter, Audience, check_regions};
use crate::targets::{Grid, IfMissing, Targets};
use crate::values::{Given, Value, ValueChanges, Values};

const MAX_STACKS: usize = 10_000;

/// The template of a set that is to get its own from a stack, until it has. It is never deployed.
pub const AWAITED_TEMPLATE: &str = "Description: To be read from an imported stack\nResources: {Nothing: {Type: AWS::CloudFormation::WaitConditionHandle}}\n";

/// What a worker found in a stack. It has changed nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct ObservedStack {
    /// Absent if it is the set's, byte for byte.
    pub template: Option<String>,
    /// Secrets are left out: clouds do not give them back.
    pub values: BTreeMap<String, String>,
}

impl std::fmt::Debug for ObservedStack {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ObservedStack").finish_non_exhaustive()
    }
}

impl ObservedStack {
    /// The overrides with which the set would deploy this very stack. `body` is the text of `template`.
    pub fn overrides(&self, definition: &Definition, template: &Template, body: &str) -> Result<Values, Refusal> {
        if self.template.as_ref().is_some_and(|observed| !is_same_template(observed, body)) {
            return Err(Refusal::invalid("template", "the stack's is not the same as the set's"));
        }
        let differing = definition.effective(template, &[]).into_iter().filter_map(|(name, value, _)| {
            let observed =
                self.values.get(&name).filter(|observed| !value.is_secret() && *observed != value.reveal())?;
            Some((name, Value::new(observed.clone())))
        });
        Ok(differing.collect())
    }

    /// The change that gives a set this stack's template, which is `template`, and its values.
    pub fn as_patch(&self, digest: Digest, template: &Template) -> SetPatch {
        let is_explicit = |(name, value): &(&String, &String)| {
            template.parameter(name).is_ok_and(|one| one.default.as_ref() != Some(value))
        };
        let given = self
            .values
            .iter()
            .filter(is_explicit)
            .map(|(name, value)| (name.clone(), Given::Value(Value::new(value.clone()))));
        SetPatch {
            template: Some(digest),
            values: Some(ValueChanges { given: given.collect(), ..ValueChanges::default() }),
            ..SetPatch::default()
        }
    }
}

/// In a service-managed set each stack must be under one of `units`, unless the set is made from it.
pub(crate) fn targets(
    stacks: &[StackId],
    units: &[UnitId],
    set: &StackSet,
    organization: Option<&Organization>,
) -> Result<Targets, Refusal> {
    let invalid = |problem: String| Refusal::invalid("stack_ids", problem);
    Refusal::limit(stacks.len(), MAX_STACKS, "stacks in one import")?;
    if stacks.is_empty() {
        return Err(invalid("name at least one stack".to_owned()));
    }
    if !units.is_empty() {
        Audience { accounts: Vec::new(), units: units.to_vec(), filter: Some(AccountFilter::None) }.check(
            "import",
            set,
            organization,
        )?;
    }
    let (mut places, mut groups) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for stack in stacks.iter().collect::<BTreeSet<_>>() {
        let (account, region) = (stack.account(), stack.region());
        check_regions("import", std::slice::from_ref(&region), set)?;
        if !places.insert((account.clone(), region.clone())) {
            return Err(invalid(format!(
                "two stacks are in account {account}, region {region}, where a set can have one"
            )));
        }
        let member = organization.and_then(|known| Some((known, known.target(&account)?)));
        let unit = member.and_then(|(known, member)| {
            units.iter().find(|unit| known.lineage(&member.parent).any(|ancestor| ancestor == *unit))
        });
        let is_placed = unit.is_some() || member.is_some() && set.definition.is_awaited();
        if set.settings.permission_model == PermissionModel::ServiceManaged && !is_placed {
            return Err(invalid(format!(
                "account {account} is not a member under any of the organizational units that were named"
            )));
        }
        groups.entry((region, unit)).or_default().push(account);
    }
    Targets::new(
        groups
            .into_iter()
            .map(|((region, unit), accounts)| Grid {
                unit: unit.cloned(),
                ..Grid::new(accounts, &[region], IfMissing::Create)
            })
            .collect(),
    )
}
