//! The `Rules` section: assertions about parameter values.

use crate::diagnostic::{Position, Result};
use crate::document::Node;
use crate::evaluate::Evaluator;
use crate::expression::Expression;
use crate::parameter::ValueError;

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    name: String,
    condition: Option<Expression>,
    assertions: Vec<Assertion>,
}

#[derive(Debug, Clone)]
struct Assertion {
    at: Position,
    test: Expression,
    description: Option<String>,
}

impl Rule {
    pub fn parse(name: &str, node: &Node) -> Result<Self> {
        let what = format!("rule `{name}`");
        node.allow_keys(&["RuleCondition", "Assertions"], &what)?;
        let assertion = |node: &Node| {
            Ok(Assertion {
                at: node.at,
                test: Expression::parse(node.require("Assert", "an assertion")?)?,
                description: node.get("AssertDescription").and_then(Node::as_text).map(str::to_owned),
            })
        };
        Ok(Self {
            name: name.to_owned(),
            condition: node.get("RuleCondition").map(Expression::parse).transpose()?,
            assertions: node
                .require("Assertions", &what)?
                .list("Assertions")?
                .iter()
                .map(assertion)
                .collect::<Result<_>>()?,
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.condition.iter().chain(self.assertions.iter().map(|assertion| &assertion.test))
    }

    /// Refuses only what is surely false. What depends on the account is left to the cloud.
    pub fn check(&self, evaluator: &Evaluator<'_>) -> std::result::Result<(), ValueError> {
        if let Some(condition) = &self.condition
            && evaluator.truth(condition)? != Some(true)
        {
            return Ok(());
        }
        for Assertion { at, test, description } in &self.assertions {
            if evaluator.truth(test)? == Some(false) {
                let description = description.clone().unwrap_or_else(|| format!("see line {}", at.line));
                return Err(ValueError::RuleBroken { rule: self.name.clone(), description });
            }
        }
        Ok(())
    }
}
