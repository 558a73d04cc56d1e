//! What is wrong with a template, and where.

use std::fmt::Display;

/// A problem at one place in a template. Callers put the file's name in front.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Diagnostic {
    pub line: u32,
    pub column: u32,
    pub message: String,
}

impl Diagnostic {
    /// Text pasted from a web page often has them. The error may show on the line before or after.
    pub(crate) fn noting_odd_spaces(mut self, source: &str) -> Self {
        let mut near = (1..).zip(source.lines()).filter(|(number, _)| self.line.abs_diff(*number) <= 1);
        if let Some((number, _)) = near.find(|(_, line)| line.contains('\u{a0}')) {
            self.message += &format!("; line {number} has a no-break space, which is no space to YAML or JSON");
        }
        self
    }
}

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// A place in the source, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn new(line: usize, column: usize) -> Self {
        let narrow = |number: usize| u32::try_from(number.max(1)).unwrap_or(u32::MAX);
        Self { line: narrow(line), column: narrow(column) }
    }

    pub fn error(self, message: impl Display) -> Diagnostic {
        Diagnostic { line: self.line, column: self.column, message: message.to_string() }
    }
}

/// A hint to append to a message about an unknown name. Empty when nothing is close.
pub fn did_you_mean<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    // Edit distance is quadratic, and nobody mistypes a name this long.
    const LONGEST: usize = 255;
    if unknown.len() > LONGEST {
        return String::new();
    }
    let unknown = unknown.to_lowercase();
    known
        .into_iter()
        .filter(|name| name.as_ref().len().abs_diff(unknown.len()) <= 2)
        .map(|name| (strsim::osa_distance(&unknown, &name.as_ref().to_lowercase()), name))
        .filter(|(distance, _)| *distance <= (unknown.len() / 3).min(2))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| format!(" (did you mean `{}`?)", name.as_ref()))
        .unwrap_or_default()
}
