//! How statements go to SQLite, which takes a list as JSON.

use std::fmt::Write;

use super::{Argument, Sql};
use crate::store::Result;
use crate::store::engine::column::{Cell, Row};
use crate::store::engine::sqlite;

impl Sql {
    pub(super) fn on_sqlite(
        self,
        transaction: &mut sqlite::Transaction,
        row: &mut Row,
        mut read: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let mut cells = Vec::new();
        let as_json = |items: &[Cell]| Cell::Text(Some(serde_json::to_string(items).expect("the cells are plain")));
        let text = self.render(|text, argument| {
            let mut number = |cell| {
                cells.push(cell);
                cells.len()
            };
            match argument {
                Argument::One(cell) => write!(text, "?{}", number(cell)),
                Argument::List { items, .. } => {
                    write!(text, "(SELECT value FROM json_each(?{}))", number(as_json(&items)))
                }
                Argument::ListTable { items, .. } => write!(text, "json_each(?{}) AS list", number(as_json(&items))),
                Argument::Index(index) => write!(text, "INDEXED BY {index}"),
                Argument::Column(_) => unreachable!("a batch has statements of its own for SQLite"),
            }
        });
        transaction.run(&text, &cells, [&[][..]], row, &mut read)
    }
}
