//! How statements go to PostgreSQL: with arrays for lists and batches, and several changes at once.

use std::fmt::Write;

use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Postgres};

use super::{Argument, Sql, sql};
use crate::store::column::Cell;
use crate::store::{Result, Transaction};

impl Sql {
    /// Lists and batches go in as one array for each column.
    pub(super) fn for_postgres(self) -> Query<'static, Postgres, PgArguments> {
        let mut values = Vec::new();
        let text = self.render(|text, argument| {
            let mut placeholder = |value| {
                values.push(value);
                format!("${}", values.len())
            };
            match argument {
                Argument::One(cell) => write!(text, "{}", placeholder(PgValue::One(cell))),
                Argument::List { kind, items } => {
                    let mut array = PgValue::array_of(&kind);
                    items.into_iter().for_each(|item| array.push(item));
                    text.truncate(text.trim_end().trim_end_matches("IN").len());
                    write!(text, "= ANY({})", placeholder(array))
                }
                Argument::Batch { columns, cells } => {
                    let mut arrays: Vec<_> = cells.iter().take(columns.len()).map(PgValue::array_of).collect();
                    cells
                        .into_iter()
                        .zip((0..columns.len()).cycle())
                        .for_each(|(cell, column)| arrays[column].push(cell));
                    // In a select list the arrays are read in step. After FROM, each would be copied to a table first.
                    let arrays: Vec<_> = arrays.into_iter().map(placeholder).collect();
                    write!(text, "(SELECT unnest({})) AS batch({})", arrays.join("), unnest("), columns.join(", "))
                }
                // Given `=`, the planner may scan the table's whole index, if it last saw it small.
                Argument::JoinById(table) => write!(text, "{table}.id = ANY(ARRAY[batch.id])"),
                Argument::Index(_) => Ok(()),
            }
        });
        values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            PgValue::One(Cell::Integer(integer)) => query.bind(integer),
            PgValue::One(Cell::Text(text)) => query.bind(text),
            PgValue::One(Cell::Secret(_)) => unreachable!("it has been sealed"),
            PgValue::Integers(integers) => query.bind(integers),
            PgValue::Texts(texts) => query.bind(texts),
        })
    }

    /// The parts of one statement do not see each other's changes, so those that this one needs must run first.
    pub(super) async fn wait_for_changes(&self, transaction: &mut Transaction) -> Result<()> {
        let changed = || transaction.deferred.iter().filter_map(|earlier| earlier.tables().next());
        if !transaction.deferred.is_empty() && self.tables().any(|table| changed().any(|other| other == table)) {
            flush(transaction).await?;
        }
        #[cfg(test)]
        crate::store::plans::note(self, transaction).await;
        Ok(())
    }

    /// If it changes one, that is the first. This holds because keywords are in upper case, no join is
    /// written with a comma, and the schema has no cascade or trigger.
    fn tables(&self) -> impl Iterator<Item = &str> {
        let words = || self.text.split([' ', '\n', '(', ')']).filter(|word| !word.is_empty());
        let pairs = words().zip(words().skip(1));
        pairs.filter(|(word, _)| matches!(*word, "FROM" | "JOIN" | "INTO" | "UPDATE")).map(|(_, table)| table)
    }

    /// One statement that also does what `changes` do.
    pub(super) fn after(self, changes: Vec<Self>) -> Self {
        if changes.is_empty() {
            return self;
        }
        let mut all = sql("WITH");
        for (index, change) in changes.into_iter().enumerate() {
            let _ = write!(all.text, "{} change_{index} AS ({}) ", if index == 0 { "" } else { "," }, change.text);
            all.arguments.extend(change.arguments);
        }
        all.text.push_str(&self.text);
        all.arguments.extend(self.arguments);
        all
    }
}

/// Runs the deferred statements.
pub(in crate::store) async fn flush(transaction: &mut Transaction) -> Result<()> {
    let Some(last) = transaction.deferred.pop() else { return Ok(()) };
    last.after(std::mem::take(&mut transaction.deferred)).run(transaction, |_| Ok(())).await.map(drop)
}

enum PgValue {
    One(Cell),
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

impl PgValue {
    fn array_of(kind: &Cell) -> Self {
        match kind {
            Cell::Integer(_) => Self::Integers(Vec::new()),
            Cell::Text(_) | Cell::Secret(_) => Self::Texts(Vec::new()),
        }
    }

    fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Integers(integers), Cell::Integer(integer)) => integers.push(integer),
            (Self::Texts(texts), Cell::Text(text)) => texts.push(text),
            _ => unreachable!("a column's cells all come from one Rust type"),
        }
    }
}
