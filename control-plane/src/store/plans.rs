//! Asks the database how it would run each statement that a test makes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::Transaction;
use super::column::Row;
use super::database::Open;
use super::sql::{Sql, sql};

thread_local! {
    /// A test's runtime has one thread, so this also covers the tasks that it spawns.
    static SCANS: RefCell<Option<BTreeMap<String, Vec<String>>>> = const { RefCell::new(None) };
}

/// Each statement that `work` runs, with the tables that it would read from end to end.
pub async fn scans(work: impl Future) -> BTreeMap<String, Vec<String>> {
    SCANS.set(Some(BTreeMap::new()));
    work.await;
    SCANS.take().unwrap()
}

pub(super) async fn note(statement: &Sql, tx: &mut Transaction) {
    if SCANS.with_borrow(Option::is_none) {
        return;
    }
    let mut explain = statement.clone();
    let scanned = if matches!(tx.open, Open::Sqlite(_)) {
        explain.text.insert_str(0, "EXPLAIN QUERY PLAN ");
        let read = |row: &mut Row| (row.take::<i64>(), row.take::<i64>(), row.take::<i64>(), row.take::<String>()).3;
        let steps = explain.run(tx, read).await.unwrap();
        steps.iter().filter_map(|step| step.strip_prefix("SCAN ")).map(first_word).collect()
    } else {
        // A test's tables are so small that a scan would be the best plan. This leaves those that must be.
        sql("SET LOCAL enable_seqscan = off").run(tx, |_| Ok(())).await.unwrap();
        explain.text.insert_str(0, "EXPLAIN ");
        let plan = explain.run(tx, Row::take::<String>).await.unwrap().join("\n");
        let nodes = plan.split("->").filter(|node| !node.contains("Index Cond") && !node.contains("Recheck Cond"));
        let nodes = nodes.filter_map(|node| node.lines().next()?.split_once(" on "));
        nodes.filter(|(kind, _)| kind.contains("Scan")).map(|(_, table)| first_word(table)).collect()
    };
    SCANS.with_borrow_mut(|scans| scans.as_mut().unwrap().insert(statement.text.clone(), scanned));
}

fn first_word(text: &str) -> String {
    text.split(' ').next().unwrap_or_default().to_owned()
}
