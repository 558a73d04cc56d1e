//! Parameters that take the outputs of other sets.

use std::collections::BTreeMap;

use stackfleet_template::{LEFT_OUT, MASK};

use super::value::{OutputRef, Values};
use crate::ids::SetName;

/// A stack's outputs, by name.
pub type Outputs = BTreeMap<String, String>;

/// The outputs of other sets' stacks in one account and region.
pub type Neighbours<'a> = &'a dyn Fn(&SetName) -> Option<&'a Outputs>;

impl Values {
    pub fn sources(&self) -> impl Iterator<Item = &SetName> {
        self.iter().filter_map(|(_, value)| Some(&value.output()?.set))
    }

    /// The values of the parameters that take another set's output, or the reason why one cannot be read.
    pub fn inputs(&self, neighbours: Neighbours<'_>, changing: &[SetName]) -> Result<Values, String> {
        let mut inputs = BTreeMap::new();
        for (name, value) in self.iter() {
            let Some(OutputRef { set, output }) = value.output() else { continue };
            // In a plan, the outputs of a set that is about to change are not known yet.
            if changing.contains(set) {
                inputs.insert(name.to_owned(), value.resolved(value.reveal().to_owned()));
                continue;
            }
            let problem = match neighbours(set).map(|outputs| outputs.get(output)) {
                None => "which has not been deployed in this account and region",
                Some(None) => "whose stack has no such output",
                Some(Some(text)) if text.contains(MASK) => "which is made from a secret, and so is not stored",
                Some(Some(text)) if text.starts_with(LEFT_OUT) => "which is too large to be stored",
                Some(Some(text)) => {
                    inputs.insert(name.to_owned(), value.resolved(text.clone()));
                    continue;
                }
            };
            return Err(format!("`{name}` takes the output {output} of the stack set {set}, {problem}"));
        }
        Ok(inputs.into_iter().collect())
    }
}
