//! One statement for both databases. Only the way in which lists and batches go in differs.

mod postgres;
mod sqlite;

use futures::TryStreamExt;

pub(super) use self::postgres::flush;
use super::column::{Cell, FromCell, Row, ToCell};
use super::database::Open;
use super::keys::Keys;
use super::{Result, Transaction};

/// Text is only ever `'static`, so users' text can reach a statement only as an argument.
#[derive(Clone)]
pub(super) struct Sql {
    pub(super) text: String,
    arguments: Vec<Argument>,
}

/// Each takes the place of one `?`.
#[derive(Clone)]
enum Argument {
    One(Cell),
    /// After `IN`. `kind` is a null of the items' type.
    List {
        kind: Cell,
        items: Vec<Cell>,
    },
    /// After `FROM`: a table named `batch`, its cells row after row. Its columns are named in full, or as `batch.*`.
    Batch {
        columns: Vec<&'static str>,
        cells: Vec<Cell>,
    },
    /// The condition that joins this table to `batch` by id.
    JoinById(&'static str),
    /// After a table: the index that SQLite must use.
    Index(&'static str),
}

pub(super) fn sql(text: &'static str) -> Sql {
    Sql { text: text.to_owned(), arguments: Vec::new() }
}

impl Sql {
    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push(' ');
        self.text.push_str(text);
        self
    }

    pub fn bind(self, value: impl ToCell) -> Self {
        self.with(Argument::One(value.cell()))
    }

    /// Adds `text` with its one argument if there is a value, so that each form gets its own plan.
    pub fn push_some(self, text: &'static str, value: Option<impl ToCell>) -> Self {
        match value {
            Some(value) => self.push(text).bind(value),
            None => self,
        }
    }

    pub fn list<T: ToCell>(self, items: impl IntoIterator<Item = T>) -> Self {
        self.with(Argument::List { kind: T::NULL, items: items.into_iter().map(|item| item.cell()).collect() })
    }

    /// Leaves out the rows whose `column` is among `items`.
    pub fn except<T: ToCell>(self, column: &'static str, items: &[T]) -> Self {
        if items.is_empty() { self } else { self.push("AND NOT (").push(column).push("IN ? )").list(items) }
    }

    /// A statement with an empty batch is not run, and returns nothing.
    pub fn batch<const N: usize>(self, columns: [&'static str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        self.with(Argument::Batch { columns: columns.to_vec(), cells: rows.into_iter().flatten().collect() })
    }

    /// Joins `table` to the batch by looking each of the batch's ids up.
    pub fn join_by_id(self, table: &'static str) -> Self {
        self.push("WHERE ?").with(Argument::JoinById(table))
    }

    /// For where SQLite, which keeps no statistics here, would choose another.
    pub fn indexed_by(self, index: &'static str) -> Self {
        self.push("?").with(Argument::Index(index))
    }

    fn with(mut self, argument: Argument) -> Self {
        self.arguments.push(argument);
        self
    }

    /// To save PostgreSQL a round trip, it goes with the next statement that returns something, or with
    /// the commit. If it fails, so does that.
    pub async fn execute(self, transaction: &mut Transaction) -> Result<()> {
        debug_assert!(["INSERT INTO", "UPDATE", "DELETE FROM"].iter().any(|verb| self.text.starts_with(verb)));
        if matches!(transaction.open, Open::Sqlite(_)) || self.has_empty_batch() {
            return self.rows(transaction, |_| Ok(())).await.map(drop);
        }
        self.wait_for_changes(transaction).await?;
        transaction.deferred.push(self);
        Ok(())
    }

    fn has_empty_batch(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument, Argument::Batch { cells, .. } if cells.is_empty()))
    }

    pub async fn rows<T>(self, transaction: &mut Transaction, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        if self.has_empty_batch() {
            return Ok(Vec::new());
        }
        self.wait_for_changes(transaction).await?;
        self.after(std::mem::take(&mut transaction.deferred)).run(transaction, read).await
    }

    pub(super) async fn run<T>(
        mut self,
        Transaction { open, keys, .. }: &mut Transaction,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.seal(keys);
        let (mut row, mut found) = (Row::new(keys.clone()), Vec::new());
        let mut keep = |row: &mut Row| read(row).map(|value| found.push(value));
        match open {
            Open::Sqlite(transaction) => self.on_sqlite(transaction, &mut row, keep)?,
            Open::Postgres(transaction) => {
                // Each row is read while the database is still sending the next.
                let mut rows = self.for_postgres().fetch(transaction.connection());
                while let Some(next) = rows.try_next().await? {
                    keep(row.fill_from_postgres(next))?;
                }
            }
        }
        Ok(found)
    }

    pub async fn optional<T>(
        self,
        transaction: &mut Transaction,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(transaction, read).await?.pop())
    }

    pub async fn one<T>(self, transaction: &mut Transaction, read: impl Fn(&mut Row) -> Result<T>) -> Result<T> {
        Ok(self.optional(transaction, read).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn column<T: FromCell>(self, transaction: &mut Transaction) -> Result<Vec<T>> {
        self.rows(transaction, Row::take).await
    }

    fn seal(&mut self, keys: &Keys) {
        let cells = self.arguments.iter_mut().flat_map(|argument| match argument {
            Argument::One(cell) => std::slice::from_mut(cell),
            Argument::List { items: cells, .. } | Argument::Batch { cells, .. } => cells,
            Argument::JoinById(_) | Argument::Index(_) => &mut [],
        });
        for cell in cells {
            if let Cell::Secret(text) = cell {
                *cell = Cell::Text(Some(keys.seal(std::mem::take(text))));
            }
        }
    }

    fn render(self, mut place: impl FnMut(&mut String, Argument) -> std::fmt::Result) -> String {
        debug_assert_eq!(self.text.matches('?').count(), self.arguments.len(), "{}", self.text);
        let mut text = String::with_capacity(self.text.len() * 2);
        let mut arguments = self.arguments.into_iter();
        for part in self.text.split('?') {
            text.push_str(part);
            if let Some(argument) = arguments.next() {
                place(&mut text, argument).expect("writing to a string cannot fail");
            }
        }
        text
    }
}
