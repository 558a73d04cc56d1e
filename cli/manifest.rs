//! The manifest: one file that says what a set deploys, and where.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_saphyr::Spanned;
use stackfleet_domain::{AccountId, Region, SetName};
use stackfleet_proto::v1;

use crate::args::{Amount, Mode, PreferenceFlags, RegionConcurrency};
use crate::error::Result;
use crate::files;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    name: Parsed<SetName>,
    template: PathBuf,
    #[serde(default)]
    driver: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Parameters,
    #[serde(default)]
    capabilities: Vec<String>,
    #[serde(default)]
    tags: BTreeMap<String, String>,
    #[serde(default)]
    disable_rollback: bool,
    targets: Vec<Rule>,
    #[serde(default)]
    preferences: Preferences,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(default)]
    accounts: Vec<Parsed<AccountId>>,
    #[serde(default)]
    exclude: Vec<Parsed<AccountId>>,
    regions: Vec<Parsed<Region>>,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Preferences {
    max_concurrent: Option<Parsed<Amount>>,
    failure_tolerance: Option<Parsed<Amount>>,
    concurrency_mode: Option<Parsed<Mode>>,
    region_concurrency: Option<Parsed<RegionConcurrency>>,
    #[serde(default)]
    region_order: Vec<Parsed<Region>>,
}

/// The request that applies the manifest at `path`, less its options. Also returns its preferences.
pub fn read(path: &Path) -> Result<(v1::ApplyStackSetRequest, PreferenceFlags)> {
    let text = files::read_text(path, files::MAX_YAML_BYTES)?;
    let manifest: Manifest = files::parse_yaml(path, &text)?;
    let (body, _) = files::read_template(&path.with_file_name("").join(&manifest.template))?;
    let preferences = PreferenceFlags::from(manifest.preferences);
    let spec = v1::StackSetSpec {
        template: Some(v1::stack_set_spec::Template::TemplateBody(body)),
        parameters: Some(v1::ParameterChanges { values: manifest.parameters.values(&text), ..Default::default() }),
        capabilities: Some(v1::Capabilities { names: manifest.capabilities }),
        tags: Some(v1::TagChanges { values: manifest.tags, keep_existing: false }),
        description: Some(manifest.description),
        disable_rollback: Some(manifest.disable_rollback),
        default_preferences: Some(preferences.message()),
    };
    let rule = |rule: Rule| v1::TargetRule {
        accounts: texts(rule.accounts),
        exclude: texts(rule.exclude),
        regions: texts(rule.regions),
        parameters: rule.parameters.values(&text),
    };
    let request = v1::ApplyStackSetRequest {
        name: manifest.name.0.to_string(),
        driver: manifest.driver,
        spec: Some(spec),
        targets: manifest.targets.into_iter().map(rule).collect(),
        ..Default::default()
    };
    Ok((request, preferences))
}

impl From<Preferences> for PreferenceFlags {
    fn from(preferences: Preferences) -> Self {
        Self {
            max_concurrent: preferences.max_concurrent.map(|parsed| parsed.0),
            failure_tolerance: preferences.failure_tolerance.map(|parsed| parsed.0),
            concurrency_mode: preferences.concurrency_mode.map(|parsed| parsed.0),
            region_concurrency: preferences.region_concurrency.map(|parsed| parsed.0),
            region_order: texts(preferences.region_order),
        }
    }
}

/// Parsed from a scalar's own spelling, so that `012345678901` needs no quotes, and checked while
/// the parser still knows the line.
pub struct Parsed<T>(pub T);

fn texts<T: Display>(items: Vec<Parsed<T>>) -> Vec<String> {
    items.into_iter().map(|item| item.0.to_string()).collect()
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Parser<T>(PhantomData<T>);
        impl<T: FromStr<Err: Display>> Visitor<'_> for Parser<T> {
            type Value = Parsed<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a single value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Parsed<T>, E> {
                text.trim().parse().map(Parsed).map_err(E::custom)
            }
        }
        deserializer.deserialize_string(Parser(PhantomData))
    }
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Parameters(IndexMap<String, Spanned<ParameterText>>);

/// `None` for what YAML takes for a number or a boolean. Its spelling is then read from the
/// source, so that `1.10` and `yes` reach the template as they were written.
struct ParameterText(Option<String>);

impl Parameters {
    fn values(self, source: &str) -> Vec<v1::ParameterValue> {
        let value = |(name, Spanned { value: ParameterText(text), defined, .. }): (String, Spanned<ParameterText>)| {
            let span = defined.span();
            let spelling = || source.chars().skip(span.offset() as usize).take(span.len() as usize).collect();
            v1::ParameterValue { name, value: text.unwrap_or_else(spelling), use_previous_value: false }
        };
        self.0.into_iter().map(value).collect()
    }
}

impl<'de> Deserialize<'de> for ParameterText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(ParameterText(None))
    }
}

macro_rules! keep_spelling {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, _: $type) -> std::result::Result<Self, E> {
            Ok(Self(None))
        }
    )*};
}

impl<'de> Visitor<'de> for ParameterText {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a parameter's value or a list of values; for an empty one, write \"\"")
    }

    keep_spelling!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_str<E>(self, text: &str) -> std::result::Result<Self, E> {
        Ok(Self(Some(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Self, A::Error> {
        let items: Vec<String> =
            std::iter::from_fn(|| items.next_element().transpose()).collect::<std::result::Result<_, _>>()?;
        if items.iter().any(|item| item.contains(',')) {
            return Err(de::Error::custom("an item of a list parameter cannot hold a comma"));
        }
        Ok(Self(Some(items.join(","))))
    }
}
