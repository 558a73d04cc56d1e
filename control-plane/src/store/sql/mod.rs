//! One statement for both databases. Only the way in which lists and batches go in differs.

use std::fmt::Write;

use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Postgres};

use super::column::{Cell, Cells, FromCell, Json, Row, ToCell};
use super::database::Open;
use super::keys::Keys;
use super::{Result, Transaction, sqlite};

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

    /// The parts of one statement do not see each other's changes, so those that this one needs must run first.
    async fn wait_for_changes(&self, transaction: &mut Transaction) -> Result<()> {
        let changed = || transaction.deferred.iter().filter_map(|earlier| earlier.tables().next());
        if !transaction.deferred.is_empty() && self.tables().any(|table| changed().any(|other| other == table)) {
            flush(transaction).await?;
        }
        #[cfg(test)]
        super::plans::note(self, transaction).await;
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
    fn after(self, changes: Vec<Self>) -> Self {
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
        let read = |cells| read(&mut Row::new(cells, keys.clone()));
        match open {
            Open::Sqlite(transaction) => {
                self.on_sqlite(transaction)?.into_iter().map(Cells::Sqlite).map(read).collect()
            }
            Open::Postgres(transaction) => {
                let rows = self.for_postgres().fetch_all(transaction.connection()).await?;
                rows.into_iter().map(Cells::Postgres).map(read).collect()
            }
        }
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

    /// A list goes in as one JSON array. With a batch, the statement runs once for each row.
    fn on_sqlite(self, transaction: &mut sqlite::Transaction) -> Result<Vec<Vec<Cell>>> {
        let width = self.arguments.iter().find_map(|argument| match argument {
            Argument::Batch { columns, .. } => Some(columns.len()),
            _ => None,
        });
        let (mut shared, mut batch) = (Vec::new(), None);
        let text = self.render(|text, argument| {
            let number = width.unwrap_or(0) + shared.len() + 1;
            match argument {
                Argument::One(cell) => {
                    shared.push(cell);
                    write!(text, "?{number}")
                }
                Argument::List { items, .. } => {
                    shared.push(Json(items).cell());
                    write!(text, "(SELECT value FROM json_each(?{number}))")
                }
                Argument::Batch { columns, cells } => {
                    batch = Some((columns, cells));
                    write!(text, "batch")
                }
                Argument::JoinById(table) => write!(text, "{table}.id = batch.id"),
                Argument::Index(index) => write!(text, "INDEXED BY {index}"),
            }
        });
        match batch {
            Some((columns, cells)) => {
                transaction.run(&for_one_row(&text, &columns), cells.chunks(columns.len()), &shared)
            }
            None => transaction.run(&text, [[].as_slice()].into_iter(), &shared),
        }
    }

    /// Lists and batches go in as one array for each column.
    fn for_postgres(self) -> Query<'static, Postgres, PgArguments> {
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

/// Runs the deferred statements.
pub(super) async fn flush(transaction: &mut Transaction) -> Result<()> {
    let Some(last) = transaction.deferred.pop() else { return Ok(()) };
    last.after(std::mem::take(&mut transaction.deferred)).run(transaction, |_| Ok(())).await.map(drop)
}

/// Puts numbered parameters in the place of the table `batch`.
fn for_one_row(text: &str, columns: &[&str]) -> String {
    let text = text.replace("FROM batch CROSS JOIN", "FROM").replace("FROM batch", "");
    // Otherwise SQLite copies each page that a row touches, to be able to undo that run alone.
    let text = text.replace("INSERT INTO", "INSERT OR ROLLBACK INTO");
    let mut parts = text.split("batch.");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_lowercase() || "_*".contains(letter));
        let name = &part[..part.len() - rest.len()];
        for (number, _) in (1..).zip(columns).filter(|(_, column)| name == "*" || name == **column) {
            let _ = write!(result, "?{number},");
        }
        assert_eq!(result.pop(), Some(','), "the batch has no column {name}");
        result.push_str(rest);
    }
    result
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
