//! Reads the files that users write, however their editors saved them.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_saphyr::UserMessageFormatter;
use stackfleet_template::{Diagnostic, MAX_TEMPLATE_BYTES, Template, did_you_mean};

use crate::error::{Error, Result};

/// Room for a million account ids.
pub const MAX_YAML_BYTES: usize = 24 << 20;
const MAX_YAML_NODES: usize = 4_000_000;

pub fn problem_in(path: &Path, problem: impl Display) -> Error {
    Error::refused(format!("{}: {problem}", path.display()))
}

/// In the form that editors and terminals make a link of.
pub fn located(path: &Path, Diagnostic { line, column, message }: &Diagnostic) -> String {
    format!("{}:{line}:{column}: {message}", path.display())
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| problem_in(path, format!("cannot read it: {cause}")))?;
    if bytes.len() > max_bytes {
        return Err(problem_in(path, format!("it is larger than the {} MiB that are allowed", max_bytes >> 20)));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| problem_in(path, "it is not valid UTF-16; save it as UTF-8"))
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let line =
                1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            Error::refused(format!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display()))
        })?,
    };
    if text.contains('\0') {
        return Err(problem_in(path, "it is not text, or it is UTF-16 with no byte order mark; save it as UTF-8"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Checked here as well as by the server, which does not know the file's name.
pub fn read_template(path: &Path) -> Result<(String, Template)> {
    let body = read_text(path, MAX_TEMPLATE_BYTES)?;
    let template = Template::parse(&body).map_err(|problem| Error::refused(located(path, &problem)))?;
    Ok((body, template))
}

/// `text` is that of `path`. An error never quotes its line, which may hold a secret.
pub fn parse_yaml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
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
        match error.location() {
            Some(at) => Error::refused(format!("{}:{}:{}: {message}", path.display(), at.line(), at.column())),
            None => problem_in(path, message),
        }
    })
}
