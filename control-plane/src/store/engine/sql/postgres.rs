//! How statements go to PostgreSQL: with arrays for lists and batches, and several changes at once.

use std::fmt::Write;

use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Postgres};

use super::{Argument, Sql, query};
use crate::store::engine::column::Cell;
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
                    // PostgreSQL has no `IN` for an array.
                    text.truncate(text.trim_end().trim_end_matches("IN").len());
                    write!(text, "= ANY({})", placeholder(PgValue::array(&kind, items)))
                }
                Argument::ListTable { kind, items } => {
                    write!(text, "(SELECT unnest({})) AS list(value)", placeholder(PgValue::array(&kind, items)))
                }
                Argument::Column(items) => write!(text, "{}", placeholder(PgValue::array(&items[0].clone(), items))),
                Argument::Index(_) => Ok(()),
            }
        });
        values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            PgValue::One(Cell::Integer(integer)) => query.bind(integer),
            PgValue::One(Cell::Text(text)) => query.bind(text),
            PgValue::One(Cell::Secret(_) | Cell::Using(..)) => unreachable!("it has been made plain"),
            PgValue::Integers(integers) => query.bind(integers),
            PgValue::Texts(texts) => query.bind(texts),
        })
    }

    /// One statement that also does what `changes` do.
    pub(super) fn after(self, changes: Vec<Self>) -> Self {
        if changes.is_empty() {
            return self;
        }
        let mut all = query(&[], "WITH");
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
pub async fn flush(transaction: &mut Transaction) -> Result<()> {
    let Some(last) = transaction.deferred.pop() else { return Ok(()) };
    last.after(std::mem::take(&mut transaction.deferred)).run(transaction, |_| Ok(())).await.map(drop)
}

enum PgValue {
    One(Cell),
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

impl PgValue {
    /// `kind` is any cell of the items' type.
    fn array(kind: &Cell, items: Vec<Cell>) -> Self {
        const MIXED: &str = "a column's cells all come from one Rust type";
        let integer = |cell| if let Cell::Integer(integer) = cell { integer } else { unreachable!("{MIXED}") };
        let text = |cell| if let Cell::Text(text) = cell { text } else { unreachable!("{MIXED}") };
        match kind {
            Cell::Integer(_) => Self::Integers(items.into_iter().map(integer).collect()),
            _ => Self::Texts(items.into_iter().map(text).collect()),
        }
    }
}
