//! What the control plane knows about a driver: its name and the form of its targets.

use serde::{Deserialize, Serialize};

use crate::ids::Region;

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
    Local,
    Noop,
}

impl Driver {
    /// `home` is the set's home region.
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
