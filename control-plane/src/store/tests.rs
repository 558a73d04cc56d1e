//! What the rest of the store relies on from transactions.

use super::column::Row;
use super::sql::sql;
use super::testing::on_both_databases;

on_both_databases! {
    async fn each_statement_sees_the_changes_before_it_and_none_after(store: Store) {
        let mut tx = store.write().await.unwrap();
        for statement in [
            "UPDATE installation SET last_pruned_event = 1",
            "INSERT INTO role_grant SELECT 'a', CAST(last_pruned_event AS TEXT) FROM installation",
            "UPDATE installation SET last_pruned_event = last_pruned_event + 1",
            "INSERT INTO key_in_use SELECT role FROM role_grant JOIN installation ON last_pruned_event = 2",
            "DELETE FROM role_grant",
        ] {
            sql(statement).execute(&mut tx).await.unwrap();
        }
        let copied = sql("SELECT COUNT(*) FROM key_in_use WHERE id = '1'").one(&mut tx, Row::take::<i64>).await.unwrap();
        assert_eq!(copied, 1);
        assert!(sql("SELECT role FROM role_grant").column::<String>(&mut tx).await.unwrap().is_empty());
    }

    async fn a_transaction_that_is_dropped_leaves_nothing_but_a_gap_in_the_turns(store: Store) {
        let first = store.write().await.unwrap().turn();
        let mut tx = store.write().await.unwrap();
        assert!(tx.follows(first));
        sql("INSERT INTO role_grant VALUES ('a', 'b') RETURNING role").column::<String>(&mut tx).await.unwrap();
        drop(tx);

        let mut tx = store.write().await.unwrap();
        assert!(!tx.follows(first));
        assert!(sql("SELECT role FROM role_grant").column::<String>(&mut tx).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_commit_from_another_process_is_a_gap_in_the_turns() {
    let (store, directory) = super::testing::sqlite().await;
    let earlier = store.write().await.unwrap().turn();
    let other = rusqlite::Connection::open(directory.path().join("test.db")).unwrap();
    other.execute("INSERT INTO role_grant VALUES ('a', 'b')", []).unwrap();
    assert!(!store.write().await.unwrap().follows(earlier));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_connection_that_can_no_longer_write_is_replaced_and_begins_a_new_era() {
    let store = super::testing::postgres().await;
    let mut tx = store.write().await.unwrap();
    let earlier = tx.turn();
    sql("SELECT set_config('default_transaction_read_only', 'on', false)").column::<String>(&mut tx).await.unwrap();
    tx.commit().await.unwrap();

    assert!(store.write().await.is_err());
    assert!(!store.write().await.unwrap().follows(earlier));
}
