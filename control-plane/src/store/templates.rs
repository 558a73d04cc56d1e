//! Template bodies, by digest.

use stackfleet_domain::Digest;

use super::column::Sealed;
use super::sql::sql;
use super::{Result, Transaction};

pub async fn insert(tx: &mut Transaction, digest: &Digest, body: &str) -> Result<()> {
    sql("INSERT INTO template (digest, body) VALUES (?, ?) ON CONFLICT DO NOTHING")
        .bind(digest)
        .bind(Sealed(body))
        .execute(tx)
        .await
}

pub async fn body(tx: &mut Transaction, digest: &Digest) -> Result<Option<String>> {
    sql("SELECT body FROM template WHERE digest = ?")
        .bind(digest)
        .optional(tx, |row| row.take().map(|Sealed(body)| body))
        .await
}
