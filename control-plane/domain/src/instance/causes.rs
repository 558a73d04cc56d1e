//! Groups failures by cause, so that many with one reason read as one.

use std::collections::BTreeMap;

use crate::ids::{AccountId, Region};

const MAX_CAUSES: usize = 1_000;
const EXAMPLES: usize = 10;
/// A word this long with a digit in it is taken for an id.
const SHORTEST_ID: usize = 12;

/// Failures, grouped by their reasons with ids, accounts and regions ignored.
#[derive(Debug, Default)]
pub struct Causes(BTreeMap<String, Cause>);

/// A group of failures with the same reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    /// The reason that the first of these failures gave.
    pub reason: String,
    pub count: u32,
    pub examples: Vec<(AccountId, Region)>,
}

impl Causes {
    pub fn add(&mut self, account: AccountId, region: Region, reason: String) {
        // Clouds name the account, the region, the stack and the request in a message that is otherwise the same.
        let general = reason.replace(account.as_str(), "").replace(region.as_str(), "");
        let words = general.split(|character: char| !character.is_alphanumeric() && character != '-');
        let is_id =
            |word: &&str| word.len() >= SHORTEST_ID && word.contains(|character: char| character.is_ascii_digit());
        let key = words.filter(|word| !is_id(word)).collect::<Vec<_>>().join(" ");
        let (key, reason) = match self.0.len() + 1 < MAX_CAUSES || self.0.contains_key(&key) {
            true => (key, reason),
            false => ("\0".to_owned(), "other causes".to_owned()),
        };
        let cause = self.0.entry(key).or_insert(Cause { reason, count: 0, examples: Vec::new() });
        cause.count += 1;
        cause.examples.extend((cause.examples.len() < EXAMPLES).then_some((account, region)));
    }

    /// Returns the causes, the commonest first.
    pub fn finish(self) -> Vec<Cause> {
        let mut causes: Vec<_> = self.0.into_values().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        causes
    }
}

#[test]
fn places_and_ids_make_no_difference_and_the_rest_does() {
    let mut causes = Causes::default();
    for (account, reason) in [
        ("111111111111", "port 80 is closed"),
        ("111111111111", "Bucket logs-111111111111-eu exists (Request ID: 5b0c1f4e-77aa-4e)"),
        ("222222222222", "Bucket logs-222222222222-eu exists (Request ID: 09d2aa31-1c3f-41)"),
        ("333333333333", "port 22 is closed"),
    ] {
        causes.add(account.parse().unwrap(), "eu".parse().unwrap(), reason.to_owned());
    }
    assert_eq!(causes.finish().iter().map(|cause| cause.count).collect::<Vec<_>>(), [2, 1, 1]);
}
