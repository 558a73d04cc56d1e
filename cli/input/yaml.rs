//! What the manifest and the organization file have in common.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_saphyr::UserMessageFormatter;
use stackfleet_template::did_you_mean;

use crate::error::{Error, Result};
use crate::input::files::problem_in;

/// Room for a million account ids.
pub const MAX_YAML_BYTES: usize = 24 << 20;
const MAX_YAML_NODES: usize = 4_000_000;

/// Parses `text`, the content of `path`. An error never quotes the source line, which may hold a secret.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    if text.split(['\n', '\r']).all(|line| line.trim().is_empty() || line.trim().starts_with('#')) {
        return Err(problem_in(path, "the file is empty"));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! { max_nodes: MAX_YAML_NODES, max_events: 2 * MAX_YAML_NODES, max_total_scalar_bytes: MAX_YAML_BYTES },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let message = match error.without_snippet() {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => match did_you_mean(field, expected) {
                hint if hint.is_empty() => format!("unknown key `{field}`; the keys here are {}", expected.join(", ")),
                hint => format!("unknown key `{field}`{hint}"),
            },
            serde_saphyr::Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
            other => serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, other).into_owned(),
        };
        let line = error.location().and_then(|at| text.lines().nth((at.line() as usize).saturating_sub(1)));
        let hint = if line.is_some_and(|line| line.contains('\u{a0}')) {
            "; the line has a no-break space, which is no space to YAML"
        } else {
            ""
        };
        let message = format!("{message}{hint}");
        match error.location() {
            Some(at) => Error::refused(format!("{}:{}:{}: {message}", path.display(), at.line(), at.column())),
            None => problem_in(path, message),
        }
    })
}

/// Parsed from a scalar's own spelling, so that `012345678901` needs no quotes, and checked while
/// the parser still knows the line.
pub struct Parsed<T>(pub T);

pub fn texts<T: Display>(items: Vec<Parsed<T>>) -> Vec<String> {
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

/// Reads a key with nothing after it as the default value, as when its last item has been commented out.
pub fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
