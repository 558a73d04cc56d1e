//! The organization, as one snapshot.

use stackfleet_domain::{Access, Organization};
use uuid::Uuid;

use super::column::{Json, Row};
use super::sql::sql;
use super::{Result, Transaction};

pub async fn version(tx: &mut Transaction) -> Result<Option<Uuid>> {
    sql("SELECT version FROM organization").optional(tx, Row::take).await
}

/// The small part that every request needs.
pub async fn access(tx: &mut Transaction) -> Result<Access> {
    Ok(sql("SELECT access FROM organization").optional(tx, Row::take_json).await?.unwrap_or_default())
}

pub async fn snapshot(tx: &mut Transaction) -> Result<Organization> {
    sql("SELECT snapshot FROM organization").one(tx, Row::take_json).await
}

pub async fn replace(tx: &mut Transaction, version: Uuid, organization: &Organization) -> Result<()> {
    sql("DELETE FROM organization").execute(tx).await?;
    let insert = sql("INSERT INTO organization (version, access, snapshot) VALUES (?, ?, ?)");
    insert.bind(version).bind(Json(&organization.access)).bind(Json(organization)).execute(tx).await
}
