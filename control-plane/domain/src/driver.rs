//! What the control plane knows about a driver: its name and the form of its targets.

use serde::{Deserialize, Serialize};
use stackfleet_template::Template;

use crate::ids::{AccountId, Region};
use crate::refusal::Refusal;

/// The kind of backend that deploys a set's stacks.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    CloudFormation,
    Heat,
    Local,
    Noop,
}

impl Driver {
    pub(crate) fn check_template(self, template: &Template) -> Result<(), Refusal> {
        match (self, template.is_hot()) {
            (Self::Heat, false) => {
                Err(Refusal::invalid("template", "the heat driver needs one with heat_template_version"))
            }
            (Self::CloudFormation | Self::Local, true) => Err(Refusal::invalid(
                "template",
                format!("it is one of Heat's, which the {self} driver cannot deploy; use the heat driver"),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_accounts<'a>(
        self,
        field: &str,
        accounts: impl IntoIterator<Item = &'a AccountId>,
    ) -> Result<(), Refusal> {
        let mut accounts = accounts.into_iter().enumerate().filter(|_| self != Self::Heat);
        accounts.try_for_each(|(index, account)| {
            account.check_aws().map_err(|problem| Refusal::invalid(format!("{field}[{index}]"), problem))
        })
    }

    /// Refuses a CloudFormation region that is malformed, or outside the partition of `home`, the set's home region.
    pub(crate) fn check_region(self, region: &Region, home: &Region) -> Result<(), String> {
        if self != Self::CloudFormation {
            return Ok(());
        }
        // By form, not from a list, so that a new region needs no new release.
        let is_name = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_lowercase());
        match region.as_str().split('-').collect::<Vec<_>>().split_last() {
            Some((number, names)) if names.len() >= 2 && names.iter().all(is_name) && number.parse::<u8>().is_ok() => {}
            _ => return Err(format!("{region} is not an AWS region such as eu-west-1")),
        }
        if region.partition() != home.partition() {
            return Err(format!("{region} is outside {}, the partition of the set's home region", home.partition()));
        }
        Ok(())
    }
}
