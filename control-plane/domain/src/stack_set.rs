//! A stack set, and how it is created and changed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackfleet_template::{Capability, Template};
use uuid::Uuid;

use crate::definition::{Definition, TagChanges};
use crate::driver::Driver;
use crate::ids::{AccountId, Digest, OperationKey, Region, Revision, SetName};
use crate::preferences::Preferences;
use crate::refusal::{Refusal, check_text};
use crate::values::ValueChanges;

/// Whose set it is. Names are unique within a scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope {
    pub administrator: AccountId,
    pub home_region: Region,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum SetStatus {
    Active,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StackSet {
    pub scope: Scope,
    pub name: SetName,
    pub uuid: Uuid,
    pub driver: Driver,
    pub settings: Settings,
    pub revision: Revision,
    pub definition: Definition,
    /// The revisions that have this one's template and values. An instance on any of them is current.
    pub current_revisions: BTreeSet<Revision>,
}

/// How a set behaves. Changing these makes no revision and outdates no instance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub description: String,
    pub disable_rollback: bool,
    /// For operations that name no preferences of their own.
    pub default_preferences: Preferences,
}

/// A change to a set. What is absent is kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetPatch {
    pub template: Option<Digest>,
    pub values: Option<ValueChanges>,
    pub capabilities: Option<BTreeSet<Capability>>,
    pub tags: Option<TagChanges>,
    pub description: Option<String>,
    pub disable_rollback: Option<bool>,
    pub default_preferences: Option<Preferences>,
}

impl Settings {
    fn patched(&self, patch: &SetPatch) -> Result<Self, Refusal> {
        let kept = self.clone();
        let settings = Self {
            description: patch.description.clone().unwrap_or(kept.description),
            disable_rollback: patch.disable_rollback.unwrap_or(kept.disable_rollback),
            default_preferences: patch.default_preferences.clone().unwrap_or(kept.default_preferences),
        };
        check_text("description", &settings.description, 0..=1_024)?;
        settings.default_preferences.check()?;
        Ok(settings)
    }
}

impl StackSet {
    /// `template` is the one that `patch` names.
    pub fn new(
        scope: Scope,
        name: SetName,
        uuid: Uuid,
        driver: Driver,
        patch: &SetPatch,
        template: &Template,
    ) -> Result<Self, Refusal> {
        let digest = patch.template.clone().ok_or_else(|| Refusal::invalid("template", "a new stack set needs one"))?;
        Ok(Self {
            scope,
            name,
            uuid,
            driver,
            definition: Definition::blank(digest).patched(patch, template, &mut Vec::new())?,
            settings: Settings::default().patched(patch)?,
            revision: Revision(1),
            current_revisions: BTreeSet::from([Revision(1)]),
        })
    }

    pub(crate) fn patched(
        &self,
        patch: &SetPatch,
        template: &Template,
        notices: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let mut set = self.clone();
        set.settings = self.settings.patched(patch)?;
        set.definition = self.definition.patched(patch, template, notices)?;
        if set.definition != self.definition {
            set.revision = Revision(self.revision.0 + 1);
            if !set.definition.deploys_same_as(&self.definition, template) {
                set.current_revisions.clear();
            }
            set.current_revisions.insert(set.revision);
        }
        Ok(set)
    }

    /// Whether both would deploy the same things in the same way, whatever their history.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.driver, &self.settings, &self.definition) == (other.driver, &other.settings, &other.definition)
    }

    pub fn check_driver(&self, requested: Option<Driver>) -> Result<(), Refusal> {
        match requested {
            Some(requested) if requested != self.driver => Err(Refusal::invalid(
                "driver",
                format!("the set's stacks belong to the {} driver; make a new set for {requested}", self.driver),
            )),
            _ => Ok(()),
        }
    }

    /// Unlike the name, never used again for another set.
    pub fn id(&self) -> String {
        format!("{}:{}", self.name, self.uuid)
    }

    pub fn arn(&self) -> String {
        let Scope { administrator, home_region } = &self.scope;
        format!("arn:{}:cloudformation:{home_region}:{administrator}:stackset/{}", home_region.partition(), self.id())
    }

    /// The name for a new instance's stack. It depends on the operation, so that an instance
    /// that is created again does not take over a stack that was retained.
    pub fn new_stack_name(&self, operation: OperationKey, account: &AccountId, region: &Region) -> String {
        let uuid = Uuid::new_v5(&self.uuid, format!("{}/{account}/{region}", operation.0).as_bytes());
        // Stack names may have 128 characters.
        format!("StackSet-{:.82}-{uuid}", self.name)
    }
}
