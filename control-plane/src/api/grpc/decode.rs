//! Requests as domain types. Each error names the field.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use stackfleet_domain::{
    AccountId, Amount, Given, Preferences, Refusal, Region, Scope, SetPatch, TagChanges, TargetRule, TargetSpec, Value,
    ValueChanges,
};
use stackfleet_proto::v1;
use strum::VariantNames;

use super::enums::Wire;
use crate::catalog::{Catalog, Upload};
use crate::service::SetRef;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1_000;

type Result<T> = std::result::Result<T, Refusal>;

pub(super) fn required<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T> {
    text.parse().map_err(|problem| Refusal::invalid(field, problem))
}

pub(super) fn optional<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| required(field, text)).transpose()
}

fn each<T: FromStr<Err: Display>>(field: &str, texts: &[String]) -> Result<Vec<T>> {
    let parse = |(index, text): (usize, &String)| {
        text.parse().map_err(|problem| Refusal::invalid(format!("{field}[{index}]"), problem))
    };
    texts.iter().enumerate().map(parse).collect()
}

pub(super) fn one_of<T: FromStr + VariantNames>(field: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| Refusal::invalid(field, format!("{text:?} is not one of {}", T::VARIANTS.join(", "))))
}

pub(super) fn driver(text: &str) -> Result<Option<stackfleet_domain::Driver>> {
    (!text.is_empty()).then(|| one_of("driver", text)).transpose()
}

pub(super) fn page_size(size: u32) -> usize {
    if size == 0 { DEFAULT_PAGE_SIZE } else { MAX_PAGE_SIZE.min(size as usize) }
}

pub(super) fn scope(scope: Option<v1::Scope>) -> Result<Scope> {
    let home_region = optional("scope.home_region", &scope.unwrap_or_default().home_region)?;
    Ok(Scope {
        administrator: AccountId::default_administrator(),
        home_region: home_region.unwrap_or_else(Region::default_home),
    })
}

pub(super) fn set(within: Option<v1::Scope>, name_or_id: &str) -> Result<SetRef> {
    let (name, uuid) = name_or_id.split_once(':').map_or((name_or_id, None), |(name, uuid)| (name, Some(uuid)));
    let malformed = |_| Refusal::invalid("stack_set", "an id has the form <name>:<uuid>");
    Ok(SetRef {
        scope: scope(within)?,
        name: required("stack_set", name)?,
        uuid: uuid.map(str::parse).transpose().map_err(malformed)?,
    })
}

pub(super) async fn spec(
    catalog: &Catalog,
    spec: Option<v1::StackSetSpec>,
) -> crate::error::Result<(SetPatch, Option<Upload>)> {
    let spec = spec.unwrap_or_default();
    let upload = match spec.template {
        Some(v1::stack_set_spec::Template::TemplateBody(body)) => Some(catalog.check(body).await?),
        None => None,
    };
    let capabilities =
        |given: v1::Capabilities| given.names.iter().map(|name| one_of("capabilities", name)).collect::<Result<_>>();
    let patch = SetPatch {
        template: upload.as_ref().map(|upload| upload.digest.clone()),
        values: changes("parameters", spec.parameters)?,
        capabilities: spec.capabilities.map(capabilities).transpose()?,
        tags: spec.tags.map(|tags| TagChanges { given: tags.values, keep_others: tags.keep_existing }),
        description: spec.description,
        disable_rollback: spec.disable_rollback,
        default_preferences: spec.default_preferences.map(preferences).transpose()?,
    };
    Ok((patch, upload))
}

pub(super) fn changes(field: &str, changes: Option<v1::ParameterChanges>) -> Result<Option<ValueChanges>> {
    let Some(v1::ParameterChanges { values, keep_existing, clear }) = changes else { return Ok(None) };
    Ok(Some(ValueChanges {
        given: given(field, values)?,
        cleared: clear.into_iter().collect(),
        keep_others: keep_existing,
    }))
}

fn given(field: &str, values: Vec<v1::ParameterValue>) -> Result<BTreeMap<String, Given>> {
    let mut given = BTreeMap::new();
    for v1::ParameterValue { name, value, use_previous_value } in values {
        if use_previous_value && !value.is_empty() {
            return Err(Refusal::invalid(field, format!("`{name}` has both a value and use_previous_value")));
        }
        if given.contains_key(&name) {
            return Err(Refusal::invalid(field, format!("`{name}` is given twice")));
        }
        given.insert(name, if use_previous_value { Given::Previous } else { Given::Value(Value::new(value)) });
    }
    Ok(given)
}

pub(super) fn preferences(given: v1::Preferences) -> Result<Preferences> {
    Ok(Preferences {
        failure_tolerance: Amount::either(
            "failure_tolerance",
            given.failure_tolerance_count,
            given.failure_tolerance_percentage,
        )?,
        max_concurrent: Amount::either("max_concurrent", given.max_concurrent_count, given.max_concurrent_percentage)?,
        concurrency_mode: Wire::from_wire("preferences.concurrency_mode", given.concurrency_mode)?,
        region_concurrency: Wire::from_wire("preferences.region_concurrency", given.region_concurrency)?,
        region_order: each("preferences.region_order", &given.region_order)?,
    })
}

pub(super) fn targets(targets: Option<v1::Targets>) -> Result<TargetSpec> {
    let targets = targets.unwrap_or_default();
    Ok(TargetSpec {
        accounts: each("targets.accounts", &targets.accounts)?,
        regions: each("targets.regions", &targets.regions)?,
    })
}

pub(super) fn rules(rules: Vec<v1::TargetRule>) -> Result<Vec<TargetRule>> {
    let rule = |(index, rule): (usize, v1::TargetRule)| {
        let field = |name: &str| format!("targets[{index}].{name}");
        let explicit = |(name, given)| match given {
            Given::Value(value) => Ok((name, value)),
            Given::Previous => Err(Refusal::invalid(field("parameters"), "a rule has no previous values to keep")),
        };
        Ok(TargetRule {
            accounts: each(&field("accounts"), &rule.accounts)?,
            exclude: each(&field("exclude"), &rule.exclude)?,
            regions: each(&field("regions"), &rule.regions)?,
            values: given(&field("parameters"), rule.parameters)?.into_iter().map(explicit).collect::<Result<_>>()?,
        })
    };
    rules.into_iter().enumerate().map(rule).collect()
}
