//! Every column is a 64-bit integer or text. This maps our types onto those two.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row as _, ValueRef};
use stackfleet_domain::*;
use uuid::Uuid;

use super::leases::LeaseId;
use super::sessions::SessionId;
use super::{Result, StoreError};

/// A null has a type too, because PostgreSQL wants one.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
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
}

pub(super) enum Cells {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn new(cells: Cells) -> Self {
        Self { cells, next: 0 }
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        let value = T::read(self);
        self.next += 1;
        value
    }

    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.take().map(|Json(value)| value)
    }

    fn is_null(&self) -> Result<bool> {
        Ok(match &self.cells {
            Cells::Sqlite(row) => row.try_get_raw(self.next)?.is_null(),
            Cells::Postgres(row) => row.try_get_raw(self.next)?.is_null(),
        })
    }

    fn integer(&self) -> Result<i64> {
        Ok(match &self.cells {
            Cells::Sqlite(row) => row.try_get_unchecked(self.next),
            Cells::Postgres(row) => row.try_get(self.next),
        }?)
    }

    fn text(&self) -> Result<&str> {
        Ok(match &self.cells {
            Cells::Sqlite(row) => row.try_get_unchecked(self.next),
            Cells::Postgres(row) => row.try_get(self.next),
        }?)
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

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn read(row: &Row) -> Result<Self> {
        let text = if row.is_null()? { "null" } else { row.text()? };
        // Serde's own message could quote a secret.
        serde_json::from_str(text).map(Json).map_err(|error| {
            unreadable(format!("{} at column {} of its JSON", std::any::type_name::<T>(), error.column()))
        })
    }
}

/// Most instances have no values or outputs of their own, and then store a null.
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
sparse_columns!(Values, Vec<ResourceDrift>, BTreeMap<String, String>);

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
text_columns!(|id| id.as_str().to_owned() => AccountId, Region, SetName, OperationId, RequestToken, Digest, UnitId);
text_columns!(|name| <&str>::from(name).to_owned()
    => Driver, SetStatus, Action, OperationStatus, InstanceStatus, DetailedStatus, ResultStatus, DriftStatus);
