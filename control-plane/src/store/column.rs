//! Every column is a 64-bit integer or text. This maps our types onto those two.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::{Row as _, ValueRef};
use stackfleet_domain::*;
use stackfleet_template::ResourceChange;
use uuid::Uuid;

use super::events::Kind;
use super::keys::Keys;
use super::leases::LeaseId;
use super::sessions::{SessionId, WorkerStatus};
use super::{Result, StoreError};

/// A null has a type too, because PostgreSQL wants one.
#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
    /// Becomes text, encrypted, when its statement runs.
    #[serde(skip)]
    Secret(String),
}

pub(super) trait ToCell {
    const NULL: Cell;
    fn cell(&self) -> Cell;
}

pub(super) trait FromCell: Sized {
    fn read(row: &Row) -> Result<Self>;
}

/// Read from left to right with [`Row::take`].
pub(super) struct Row {
    cells: Cells,
    next: usize,
    keys: Arc<Keys>,
}

enum Cells {
    Sqlite(Vec<Cell>),
    Postgres(PgRow),
}

impl Row {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self { cells: Cells::Sqlite(Vec::new()), next: 0, keys }
    }

    pub fn fill_from_postgres(&mut self, row: PgRow) -> &mut Self {
        (self.cells, self.next) = (Cells::Postgres(row), 0);
        self
    }

    /// Uses the memory of the row before again.
    pub fn fill_from_sqlite(&mut self, row: &rusqlite::Row<'_>) -> Result<&mut Self> {
        use rusqlite::types::ValueRef::{Integer, Null};
        let Cells::Sqlite(cells) = &mut self.cells else { unreachable!("a statement runs on one database") };
        cells.resize(row.as_ref().column_count(), Cell::Text(None));
        for (column, cell) in cells.iter_mut().enumerate() {
            match (row.get_ref(column)?, cell) {
                (Null, cell) => *cell = Cell::Text(None),
                (Integer(integer), cell) => *cell = Cell::Integer(Some(integer)),
                (value, Cell::Text(Some(text))) => value.as_str().map_err(unreadable)?.clone_into(text),
                (value, cell) => *cell = value.as_str().map_err(unreadable)?.cell(),
            }
        }
        self.next = 0;
        Ok(self)
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        let value = T::read(self);
        self.next += 1;
        value
    }

    /// Reads a column further on, and leaves the row where it was.
    pub fn peek<T: FromCell>(&mut self, ahead: usize) -> Result<T> {
        self.next += ahead;
        let value = T::read(self);
        self.next -= ahead;
        value
    }

    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.take().map(|Json(value)| value)
    }

    pub fn take_sealed_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.take().map(|Sealed(Json(value))| value)
    }

    fn is_null(&self) -> Result<bool> {
        Ok(match &self.cells {
            Cells::Sqlite(cells) => matches!(cells.get(self.next), Some(Cell::Text(None))),
            Cells::Postgres(row) => row.try_get_raw(self.next)?.is_null(),
        })
    }

    fn integer(&self) -> Result<i64> {
        match &self.cells {
            Cells::Sqlite(cells) => match cells.get(self.next) {
                Some(Cell::Integer(Some(integer))) => Ok(*integer),
                _ => Err(unreadable(format!("column {} is not an integer", self.next))),
            },
            Cells::Postgres(row) => Ok(row.try_get(self.next)?),
        }
    }

    fn text(&self) -> Result<&str> {
        match &self.cells {
            Cells::Sqlite(cells) => match cells.get(self.next) {
                Some(Cell::Text(Some(text))) => Ok(text),
                _ => Err(unreadable(format!("column {} is not text", self.next))),
            },
            Cells::Postgres(row) => Ok(row.try_get(self.next)?),
        }
    }
}

fn unreadable(error: impl Display) -> StoreError {
    StoreError::Unreadable(error.to_string())
}

/// A column that holds JSON. SQL's null and JSON's read the same.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToCell for Json<T> {
    const NULL: Cell = Cell::Text(None);
    fn cell(&self) -> Cell {
        Cell::Text(Some(serde_json::to_string(&self.0).expect("stored types have only strings as keys")))
    }
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<Json<T>> {
    // Serde's own message could quote a secret.
    serde_json::from_str(text)
        .map(Json)
        .map_err(|error| unreadable(format!("{} at column {} of its JSON", std::any::type_name::<T>(), error.column())))
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn read(row: &Row) -> Result<Self> {
        from_json(if row.is_null()? { "null" } else { row.text()? })
    }
}

/// A column of text that is stored encrypted.
pub(super) struct Sealed<T>(pub T);

impl<T: ToCell> ToCell for Sealed<T> {
    const NULL: Cell = Cell::Text(None);

    fn cell(&self) -> Cell {
        match self.0.cell() {
            Cell::Text(Some(text)) => Cell::Secret(text),
            other => other,
        }
    }
}

impl FromCell for Sealed<String> {
    fn read(row: &Row) -> Result<Self> {
        row.keys.open(row.text()?).map(Self)
    }
}

impl<T: DeserializeOwned> FromCell for Sealed<Json<T>> {
    fn read(row: &Row) -> Result<Self> {
        from_json(&row.keys.open(row.text()?)?).map(Self)
    }
}

/// Most instances have no outputs or drift, and then store a null.
macro_rules! sparse_columns {
    ($($type:ty),*) => {$(
        impl ToCell for $type {
            const NULL: Cell = Cell::Text(None);
            fn cell(&self) -> Cell {
                if self.is_empty() { Self::NULL } else { Json(self).cell() }
            }
        }
        impl FromCell for $type {
            fn read(row: &Row) -> Result<Self> {
                Json::<Option<Self>>::read(row).map(|Json(value)| value.unwrap_or_default())
            }
        }
    )*};
}
sparse_columns!(Vec<ResourceDrift>, Vec<ResourceChange>, BTreeMap<String, String>);

/// All are encrypted: a later template can make any of them a secret.
impl ToCell for Values {
    const NULL: Cell = Cell::Text(None);

    fn cell(&self) -> Cell {
        if self.is_empty() { Self::NULL } else { Sealed(Json(self)).cell() }
    }
}

impl FromCell for Values {
    fn read(row: &Row) -> Result<Self> {
        Ok(Option::read(row)?.map(|Sealed(Json(values))| values).unwrap_or_default())
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    const NULL: Cell = T::NULL;
    fn cell(&self) -> Cell {
        T::cell(self)
    }
}

impl<T: ToCell> ToCell for Option<T> {
    const NULL: Cell = T::NULL;
    fn cell(&self) -> Cell {
        self.as_ref().map_or(T::NULL, T::cell)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn read(row: &Row) -> Result<Self> {
        if row.is_null()? { Ok(None) } else { T::read(row).map(Some) }
    }
}

impl ToCell for str {
    const NULL: Cell = Cell::Text(None);
    fn cell(&self) -> Cell {
        Cell::Text(Some(self.to_owned()))
    }
}

macro_rules! integer_columns {
    ($($type:ty: |$value:ident| $inner:expr, $wrap:expr;)*) => {$(
        impl ToCell for $type {
            const NULL: Cell = Cell::Integer(None);
            fn cell(&self) -> Cell {
                let $value = *self;
                Cell::Integer(Some($inner))
            }
        }
        impl FromCell for $type {
            fn read(row: &Row) -> Result<Self> {
                row.integer()?.try_into().map($wrap).map_err(unreadable)
            }
        }
    )*};
}
integer_columns! {
    i64: |number| number, |number| number;
    bool: |flag| flag.into(), |number: i64| number != 0;
    u32: |number| number.into(), |number| number;
    usize: |number| i64::try_from(number).unwrap_or(i64::MAX), |number| number;
    Revision: |revision| revision.0.into(), Revision;
    SetKey: |key| key.0, SetKey;
    OperationKey: |key| key.0, OperationKey;
    InstanceKey: |key| key.0, InstanceKey;
    Time: |time| time.0, Time;
    LeaseId: |id| id.0, LeaseId;
    SessionId: |id| id.0, SessionId;
}

macro_rules! text_columns {
    (|$value:ident| $text:expr => $($type:ty),*) => {$(
        impl ToCell for $type {
            const NULL: Cell = Cell::Text(None);
            fn cell(&self) -> Cell {
                let $value = self;
                Cell::Text(Some($text))
            }
        }
        impl FromCell for $type {
            fn read(row: &Row) -> Result<Self> {
                row.text()?.parse().map_err(unreadable)
            }
        }
    )*};
}
text_columns!(|text| text.to_string() => String, Uuid);
text_columns!(|id| id.as_str().to_owned() => AccountId, Region, SetName, OperationId, RequestToken, Digest, UnitId, RoleArn, CredentialName);
text_columns!(|name| <&str>::from(name).to_owned()
    => Driver, SetStatus, Action, OperationStatus, InstanceStatus, DetailedStatus, ResultStatus, DriftStatus, Kind, WorkerStatus);
