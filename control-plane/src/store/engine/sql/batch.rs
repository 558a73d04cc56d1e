//! Inserts or updates many rows of one table.
//!
//! PostgreSQL gets one statement with an array for each column. SQLite runs a prepared statement again and again.

use super::{Argument, Sql, change};
use crate::store::engine::column::{Cell, Row, ToCell};
use crate::store::engine::database::Open;
use crate::store::engine::schema::Table;
use crate::store::{Result, Transaction};

/// On SQLite an insert of many rows keeps its place in each index. An update would gain nothing.
const ROWS_PER_INSERT: usize = 25;

pub struct Batch {
    table: Table,
    kind: Kind,
    /// The columns that get the same value in every row, and those values.
    shared_columns: Vec<&'static str>,
    shared_cells: Vec<Cell>,
    /// The other columns, and their values row after row.
    columns: Vec<&'static str>,
    cells: Vec<Cell>,
}

#[derive(Clone, Copy)]
enum Kind {
    Insert {
        on_conflict: &'static str,
    },
    /// A null keeps what is stored in the `optional` columns.
    Update {
        optional: &'static [&'static str],
    },
}

/// Each row has one cell for each of `columns`.
pub fn insert_rows(
    table: Table,
    columns: impl IntoIterator<Item = &'static str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
) -> Batch {
    let (columns, rows): (Vec<_>, _) = (columns.into_iter().collect(), rows.into_iter());
    let mut cells = Vec::with_capacity(columns.len() * rows.size_hint().0);
    for (index, row) in rows.enumerate() {
        cells.extend(row);
        assert_eq!(cells.len(), (index + 1) * columns.len(), "a row does not match the columns {columns:?}");
    }
    Batch {
        table,
        kind: Kind::Insert { on_conflict: "" },
        shared_columns: Vec::new(),
        shared_cells: Vec::new(),
        columns,
        cells,
    }
}

/// The first of `columns` is the table's key, and says which row to update.
pub fn update_rows(
    table: Table,
    columns: impl IntoIterator<Item = &'static str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
) -> Batch {
    Batch { kind: Kind::Update { optional: &[] }, ..insert_rows(table, columns, rows) }
}

impl Batch {
    /// Gives a further column the same value in every row.
    pub fn with(mut self, column: &'static str, value: impl ToCell) -> Self {
        self.shared_columns.push(column);
        self.shared_cells.push(value.cell());
        self
    }

    /// For an insert: the clause that follows its rows, from `ON CONFLICT` on.
    pub fn on_conflict(self, clause: &'static str) -> Self {
        debug_assert!(matches!(self.kind, Kind::Insert { .. }));
        Self { kind: Kind::Insert { on_conflict: clause }, ..self }
    }

    /// For an update: a null in one of these columns keeps what is stored.
    pub fn optional(self, columns: &'static [&'static str]) -> Self {
        debug_assert!(matches!(self.kind, Kind::Update { .. }));
        Self { kind: Kind::Update { optional: columns }, ..self }
    }

    /// Does nothing if there are no rows.
    pub async fn execute(mut self, tx: &mut Transaction) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        if matches!(tx.open, Open::Postgres(_)) {
            return self.for_postgres().execute(tx).await;
        }
        self.shared_cells.iter_mut().chain(&mut self.cells).for_each(|cell| cell.prepare(tx));
        #[cfg(test)]
        crate::store::explain::note_on_sqlite(&self.sqlite_text("INSERT", 1), tx);
        let (Open::Sqlite(transaction), mut row) = (&mut tx.open, Row::new(tx.keys.clone())) else {
            unreachable!("PostgreSQL has been dealt with")
        };
        let mut rest = &self.cells[..];
        let run_lengths = if let Kind::Insert { .. } = self.kind { &[ROWS_PER_INSERT, 1][..] } else { &[1] };
        for &rows in run_lengths {
            let runs = rest.chunks_exact(rows * self.columns.len());
            rest = runs.remainder();
            if runs.len() > 0 {
                // With a plain INSERT, SQLite copies each page that a run touches, to be able to undo that run alone.
                let text = self.sqlite_text("INSERT OR ROLLBACK", rows);
                transaction.run(&text, &self.shared_cells, runs, &mut row, &mut |_| Ok(()))?;
            }
        }
        Ok(())
    }

    fn all_columns(&self) -> impl Iterator<Item = &'static str> {
        self.shared_columns.iter().chain(&self.columns).copied()
    }

    /// The list after `SET`. `values` has the SQL for the value of each of [`Batch::all_columns`].
    fn assignments(&self, values: &[String], optional: &[&str]) -> String {
        let (table, key) = (self.table.name(), self.columns[0]);
        let assign = |(column, value): (&str, &String)| match optional.contains(&column) {
            true => format!("{column} = COALESCE({value}, {table}.{column})"),
            false => format!("{column} = {value}"),
        };
        self.all_columns().zip(values).filter(|(column, _)| *column != key).map(assign).collect::<Vec<_>>().join(", ")
    }

    /// A statement for so many rows. Its parameters are the shared cells, and then those of each row.
    fn sqlite_text(&self, insert: &str, rows: usize) -> String {
        let (table, shared, width) = (self.table.name(), self.shared_columns.len(), self.columns.len());
        let values = |row: usize| -> Vec<_> {
            let own = shared + row * width;
            (0..shared).chain(own..own + width).map(|index| format!("?{}", index + 1)).collect()
        };
        match self.kind {
            Kind::Insert { on_conflict } => {
                let columns = self.all_columns().collect::<Vec<_>>().join(", ");
                let rows: Vec<_> = (0..rows).map(|row| values(row).join(", ")).collect();
                format!("{insert} INTO {table} ({columns}) VALUES ({}) {on_conflict}", rows.join("), ("))
            }
            Kind::Update { optional } => {
                let (assignments, key) = (self.assignments(&values(0), optional), self.columns[0]);
                format!("UPDATE {table} SET {assignments} WHERE {key} = ?{}", shared + 1)
            }
        }
    }

    fn for_postgres(self) -> Sql {
        let (table, width) = (self.table.name(), self.columns.len());
        let shared = self.shared_columns.iter().map(|_| "?".to_owned());
        let values: Vec<_> = shared.chain(self.columns.iter().map(|column| format!("batch.{column}"))).collect();
        // In a select list the arrays are read in step. After FROM, each would be copied to a table first.
        let batch = format!("(SELECT {}) AS batch({})", vec!["unnest(?)"; width].join(", "), self.columns.join(", "));
        let text = match self.kind {
            Kind::Insert { on_conflict } => {
                let columns = self.all_columns().collect::<Vec<_>>().join(", ");
                format!("INSERT INTO {table} ({columns}) SELECT {} FROM {batch} {on_conflict}", values.join(", "))
            }
            // Given `=`, the planner may scan the table's whole index, if it last saw the table small.
            Kind::Update { optional } => {
                let (assignments, key) = (self.assignments(&values, optional), self.columns[0]);
                format!("UPDATE {table} SET {assignments} FROM {batch} WHERE {table}.{key} = ANY(ARRAY[batch.{key}])")
            }
        };
        let mut columns: Vec<_> = (0..width).map(|_| Vec::with_capacity(self.cells.len() / width)).collect();
        self.cells.into_iter().zip((0..width).cycle()).for_each(|(cell, column)| columns[column].push(cell));
        let shared = self.shared_cells.into_iter().map(Argument::One);
        let arguments = shared.chain(columns.into_iter().map(Argument::Column)).collect();
        Sql { text, arguments, ..change(self.table, "") }
    }
}
