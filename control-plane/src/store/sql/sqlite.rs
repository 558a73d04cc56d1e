//! How statements go to SQLite: with JSON for a list, and for a batch once for each row or run of rows.

use std::fmt::Write;

use super::{Argument, Sql};
use crate::store::column::{Json, Row, ToCell};
use crate::store::{Result, sqlite};

/// An insert of many rows keeps its place in each index. An update would gain nothing.
const ROWS_PER_INSERT: usize = 25;

impl Sql {
    pub(super) fn on_sqlite(
        self,
        transaction: &mut sqlite::Transaction,
        row: &mut Row,
        mut read: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let (mut shared, mut batch) = (Vec::new(), None);
        let text = self.render(|text, argument| match argument {
            Argument::One(cell) => {
                shared.push(cell);
                write!(text, "?{}", shared.len())
            }
            Argument::List { items, .. } => {
                shared.push(Json(items).cell());
                write!(text, "(SELECT value FROM json_each(?{}))", shared.len())
            }
            Argument::Batch { columns, cells } => {
                batch = Some((columns, cells));
                write!(text, "batch")
            }
            Argument::JoinById(table) => write!(text, "{table}.id = batch.id"),
            Argument::Index(index) => write!(text, "INDEXED BY {index}"),
        });
        let Some((columns, cells)) = batch else { return transaction.run(&text, &shared, [&[][..]], row, &mut read) };
        // Otherwise SQLite copies each page that a run touches, to be able to undo that run alone.
        let text = text.replace("INSERT INTO", "INSERT OR ROLLBACK INTO");
        let mut rest = &cells[..];
        if text.starts_with("INSERT") && text.ends_with("FROM batch") && cells.len() >= ROWS_PER_INSERT * columns.len()
        {
            let runs = cells.chunks_exact(ROWS_PER_INSERT * columns.len());
            rest = runs.remainder();
            transaction.run(&for_many_rows(&text, &columns, shared.len()), &shared, runs, row, &mut read)?;
        }
        let text = text.replace("FROM batch CROSS JOIN", "FROM").replace("FROM batch", "");
        transaction.run(
            &with_parameters(&text, &columns, shared.len()),
            &shared,
            rest.chunks(columns.len()),
            row,
            &mut read,
        )
    }
}

/// Turns `INSERT … SELECT … FROM batch` into `INSERT … VALUES`.
fn for_many_rows(text: &str, columns: &[&str], shared: usize) -> String {
    let (insert, values) = text.trim_end_matches("FROM batch").split_once("SELECT").expect("it reads the batch");
    let rows = (0..ROWS_PER_INSERT).map(|row| with_parameters(values, columns, shared + row * columns.len()));
    format!("{insert} VALUES ({})", rows.collect::<Vec<_>>().join("), ("))
}

/// Puts the parameters that follow number `last` in the place of the batch's columns.
fn with_parameters(text: &str, columns: &[&str], last: usize) -> String {
    let mut parts = text.split("batch.");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_lowercase() || "_*".contains(letter));
        let name = &part[..part.len() - rest.len()];
        for (number, _) in (last + 1..).zip(columns).filter(|(_, column)| name == "*" || name == **column) {
            let _ = write!(result, "?{number},");
        }
        assert_eq!(result.pop(), Some(','), "the batch has no column {name}");
        result.push_str(rest);
    }
    result
}
