//! Groups of flags that several commands share, and the messages that they stand for.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use stackfleet_proto::v1;

use crate::error::{Error, Result};
use crate::files;

#[derive(Args)]
pub struct SpecFlags {
    /// A CloudFormation template, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,
    /// What deploys the stacks. A set keeps its driver for good [default: the server's]
    #[arg(long, value_name = "NAME")]
    pub driver: Option<String>,
    /// What the set is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// Acknowledge CAPABILITY_IAM, CAPABILITY_NAMED_IAM or CAPABILITY_AUTO_EXPAND
    #[arg(long, visible_alias = "capability", value_delimiter = ',', value_name = "NAMES")]
    pub capabilities: Option<Vec<String>>,
    /// A tag for the set and its stacks. May be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE")]
    pub tags: Vec<String>,
    /// Leave a stack that fails as it is, so that a later update can continue it
    #[arg(long)]
    pub disable_rollback: bool,
    /// Undo --disable-rollback
    #[arg(long, conflicts_with = "disable_rollback")]
    pub enable_rollback: bool,
    #[command(flatten)]
    pub parameters: ParameterFlags,
}

impl SpecFlags {
    /// A new template without `--existing` replaces the values, the tags and the rollback setting.
    /// Otherwise what no flag mentions is kept.
    pub fn message(&self) -> Result<v1::StackSetSpec> {
        let replaces = self.template.is_some() && !self.parameters.keeps_existing();
        let body = self.template.as_deref().map(files::read_template).transpose()?;
        let tags = self.tags.iter().map(|tag| pair("--tag", tag)).collect::<Result<_>>()?;
        let tags = v1::TagChanges { values: tags, keep_existing: self.parameters.keeps_existing() };
        let names = |names: &Vec<String>| names.iter().filter(|name| !name.is_empty()).cloned().collect();
        Ok(v1::StackSetSpec {
            template: body.map(|(body, _)| v1::stack_set_spec::Template::TemplateBody(body)),
            parameters: self.parameters.message(replaces)?,
            capabilities: self.capabilities.as_ref().map(|given| v1::Capabilities { names: names(given) }),
            tags: (replaces || !self.tags.is_empty()).then_some(tags),
            description: self.description.clone(),
            disable_rollback: (replaces || self.disable_rollback || self.enable_rollback)
                .then_some(self.disable_rollback),
            default_preferences: None,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Parameters")]
pub struct ParameterFlags {
    /// One value, which is never split. May be repeated
    #[arg(short = 'P', long, value_name = "NAME=VALUE")]
    parameter: Vec<String>,
    /// Several values
    #[arg(long, value_name = "A=1;B=2")]
    parameters: Vec<String>,
    /// Keep what is stored, and lay what is given over it
    #[arg(long)]
    existing: bool,
    /// Remove one stored value, and keep the others. May be repeated
    #[arg(long, value_name = "NAME")]
    clear_parameter: Vec<String>,
    /// Remove several stored values, and keep the others
    #[arg(long, value_name = "A;B")]
    clear_parameters: Vec<String>,
}

fn split(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(';')).filter(|item| !item.trim().is_empty())
}

/// The error does not quote `text`: it may be the tail of a secret.
fn pair(flag: &str, text: &str) -> Result<(String, String)> {
    let hint = if flag == "--parameters" { "; for a value that holds a semicolon, use -P" } else { "" };
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Error::refused(format!("{flag} takes NAME=VALUE, but one has no `=`{hint}")))?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl ParameterFlags {
    fn keeps_existing(&self) -> bool {
        self.existing || !self.clear_parameter.is_empty() || !self.clear_parameters.is_empty()
    }

    /// Absent if no flag asks for a change, unless `replaces`.
    pub fn message(&self, replaces: bool) -> Result<Option<v1::ParameterChanges>> {
        let given = split(&self.parameters)
            .map(|text| pair("--parameters", text))
            .chain(self.parameter.iter().map(|text| pair("-P", text)));
        let value = |(name, value)| v1::ParameterValue { name, value, use_previous_value: false };
        let changes = v1::ParameterChanges {
            values: given.map(|pair| pair.map(value)).collect::<Result<_>>()?,
            keep_existing: self.keeps_existing() && !replaces,
            clear: split(&self.clear_parameters)
                .map(|name| name.trim().to_owned())
                .chain(self.clear_parameter.clone())
                .collect(),
        };
        Ok((replaces || !changes.values.is_empty() || !changes.clear.is_empty()).then_some(changes))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Targets")]
pub struct TargetFlags {
    /// Account ids, separated by commas
    #[arg(long, alias = "account", value_delimiter = ',', value_parser = trimmed, value_name = "IDS")]
    pub accounts: Vec<String>,
    /// Regions, separated by commas, in the order in which to deploy
    #[arg(long, alias = "region", value_delimiter = ',', value_parser = trimmed, value_name = "NAMES")]
    pub regions: Vec<String>,
}

fn trimmed(text: &str) -> std::result::Result<String, std::convert::Infallible> {
    Ok(text.trim().to_owned())
}

impl TargetFlags {
    /// Absent if no flag names any.
    pub fn message(self) -> Option<v1::Targets> {
        Some(v1::Targets { accounts: self.accounts, regions: self.regions })
            .filter(|targets| *targets != v1::Targets::default())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Operation")]
pub struct OperationFlags {
    /// Return once the operation is stored, without following it. Needs a running server
    #[arg(long)]
    pub detach: bool,
    /// Name the operation, which makes the command safe to repeat
    #[arg(long, value_name = "ID")]
    operation_id: Option<String>,
    /// Be refused, and not queued, if another operation is in the way
    #[arg(long)]
    refuse_if_busy: bool,
    #[command(flatten)]
    pub preferences: PreferenceFlags,
}

impl OperationFlags {
    /// Always has an id, so that the call can be repeated if its answer is lost.
    pub fn message(&self) -> v1::OperationOptions {
        v1::OperationOptions {
            operation_id: self.operation_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            preferences: Some(self.preferences.message()),
            refuse_if_busy: self.refuse_if_busy,
            disable_rollback: None,
        }
    }
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Rollout")]
pub struct PreferenceFlags {
    /// How many accounts per region to work on at once [default: 1]
    #[arg(long, value_name = "N|N%")]
    pub max_concurrent: Option<Amount>,
    /// How many accounts per region may fail before the operation does [default: 0]
    #[arg(long, value_name = "N|N%")]
    pub failure_tolerance: Option<Amount>,
    /// Whether the tolerance limits the concurrency [default: strict]
    #[arg(long, ignore_case = true, value_name = "MODE")]
    pub concurrency_mode: Option<Mode>,
    /// Whether a region waits for the one before it [default: sequential]
    #[arg(long, ignore_case = true, value_name = "MODE")]
    pub region_concurrency: Option<RegionConcurrency>,
    /// Regions that go first, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = trimmed, value_name = "NAMES")]
    pub region_order: Vec<String>,
}

impl PreferenceFlags {
    /// These, with `base` where they say nothing.
    pub fn or(self, base: Self) -> Self {
        Self {
            max_concurrent: self.max_concurrent.or(base.max_concurrent),
            failure_tolerance: self.failure_tolerance.or(base.failure_tolerance),
            concurrency_mode: self.concurrency_mode.or(base.concurrency_mode),
            region_concurrency: self.region_concurrency.or(base.region_concurrency),
            region_order: if self.region_order.is_empty() { base.region_order } else { self.region_order },
        }
    }

    pub fn message(&self) -> v1::Preferences {
        let part = |amount: Option<Amount>, is_percentage| {
            amount.filter(|one| one.is_percentage == is_percentage).map(|one| one.number)
        };
        v1::Preferences {
            failure_tolerance_count: part(self.failure_tolerance, false),
            failure_tolerance_percentage: part(self.failure_tolerance, true),
            max_concurrent_count: part(self.max_concurrent, false),
            max_concurrent_percentage: part(self.max_concurrent, true),
            concurrency_mode: match self.concurrency_mode {
                None => v1::ConcurrencyMode::Unspecified,
                Some(Mode::Strict) => v1::ConcurrencyMode::Strict,
                Some(Mode::Soft) => v1::ConcurrencyMode::Soft,
            }
            .into(),
            region_concurrency: match self.region_concurrency {
                None => v1::RegionConcurrency::Unspecified,
                Some(RegionConcurrency::Sequential) => v1::RegionConcurrency::Sequential,
                Some(RegionConcurrency::Parallel) => v1::RegionConcurrency::Parallel,
            }
            .into(),
            region_order: self.region_order.clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Amount {
    number: u32,
    is_percentage: bool,
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let digits = text.strip_suffix('%');
        let number = digits.unwrap_or(text).trim().parse();
        let number = number
            .map_err(|_| format!("{text:?} is neither a count, such as 5, nor a whole percentage, such as 25%"))?;
        Ok(Self { number, is_percentage: digits.is_some() })
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Never more in flight than may still fail, plus one
    #[value(alias = "strict_failure_tolerance")]
    Strict,
    /// Full concurrency until the tolerance is exceeded
    #[value(alias = "soft_failure_tolerance")]
    Soft,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RegionConcurrency {
    Sequential,
    Parallel,
}

/// Manifests take the same words as flags do.
macro_rules! parse_as_flag {
    ($($type:ty: $choices:literal),*) => {$(
        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                <Self as ValueEnum>::from_str(text, true).map_err(|_| format!("{text:?} is neither {}", $choices))
            }
        }
    )*};
}
parse_as_flag!(Mode: "strict nor soft", RegionConcurrency: "sequential nor parallel");
