//! Hides a task's secrets in what leaves the worker. Clouds quote values in their errors.

use base64::Engine;
use stackfleet_proto::v1::StackResource;
use stackfleet_template::MASK;

/// A shorter text turns up inside others by chance, so it is hidden only where it stands alone.
const DISTINCTIVE: usize = 4;

/// Every spelling of them, longest first: one may contain another, and must not be left half visible.
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let mut forms: Vec<_> = values.filter(|value| !value.is_empty()).flat_map(forms_of).collect();
        forms.sort_unstable_by_key(|form| std::cmp::Reverse(form.len()));
        Self(forms)
    }

    pub fn scrub_resource(&self, resource: &mut StackResource) {
        const MAX_BYTES: usize = 1_024;
        for text in [&mut resource.physical_id, &mut resource.status_reason] {
            self.scrub(text);
            text.truncate(text.floor_char_boundary(MAX_BYTES));
        }
    }

    /// Returns whether there was anything to hide.
    pub fn scrub(&self, text: &mut String) -> bool {
        let mut has_hidden = false;
        for form in &self.0 {
            let stands_alone = |at: usize| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + form.len()..].starts_with(char::is_alphanumeric)
            };
            let places: Vec<_> = text
                .match_indices(form)
                .map(|(at, _)| at)
                .filter(|at| form.len() >= DISTINCTIVE || stands_alone(*at))
                .collect();
            has_hidden |= !places.is_empty();
            places.into_iter().rev().for_each(|at| text.replace_range(at..at + form.len(), MASK));
        }
        has_hidden
    }
}

/// As it is, quoted, encoded, and item by item in case it is a list.
fn forms_of(secret: &str) -> impl Iterator<Item = String> {
    let quoted = [serde_json::Value::from(secret).to_string(), format!("{secret:?}")]
        .map(|quoted| quoted[1..quoted.len() - 1].to_owned());
    let items = secret.split(',').map(str::trim).filter(|item| item.len() >= DISTINCTIVE).map(str::to_owned);
    [secret.to_owned(), base64::prelude::BASE64_STANDARD.encode(secret)].into_iter().chain(quoted).chain(items)
}

#[test]
fn every_spelling_is_hidden_and_nothing_else() {
    let secrets = Secrets::new(["a\"b\u{a0}c", "1", "left,right"].into_iter());
    let mut text = r#"a\"b\u{a0}c in 111111111111 is 1, right, or bGVmdCxyaWdodA=="#.to_owned();
    assert!(secrets.scrub(&mut text));
    assert_eq!(text, "**** in 111111111111 is ****, ****, or ****");
}
