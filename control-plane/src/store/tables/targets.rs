//! The targets of operations, in chunks that never change once written.

use std::ops::RangeInclusive;

use stackfleet_domain::ids::{AccountId, InstanceKey, OperationKey, Region};
use stackfleet_domain::rollout::Position;

use crate::store::engine::column::{Json, Row};
use crate::store::engine::schema::Table;
use crate::store::engine::sql::{Sql, change, query};
use crate::store::{Result, StoreError, Transaction};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub position: Position,
    pub instance: InstanceKey,
    pub account: AccountId,
    pub region: Region,
}

/// Consecutive targets in one region, in order of account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub first: Position,
    pub region: Region,
    pub members: Vec<(AccountId, InstanceKey)>,
}

impl Chunk {
    /// The position after the last.
    pub fn end(&self) -> Position {
        self.first + self.members.len() as Position
    }

    pub fn targets_from(&self, position: Position) -> impl Iterator<Item = Target> {
        let skipped = position.saturating_sub(self.first) as usize;
        (self.first..).zip(&self.members).skip(skipped).map(|(position, (account, instance))| Target {
            position,
            instance: *instance,
            account: account.clone(),
            region: self.region.clone(),
        })
    }

    pub fn position_of(&self, account: &AccountId) -> Option<Position> {
        let index = self.members.binary_search_by(|(member, _)| member.cmp(account)).ok()?;
        Some(self.first + index as Position)
    }
}

fn select(operation: OperationKey) -> Sql {
    query(&[Table::TargetChunk], "SELECT first_position, region, targets FROM target_chunk WHERE operation = ?")
        .bind(operation)
}

fn read(row: &mut Row) -> Result<Chunk> {
    Ok(Chunk { first: row.take()?, region: row.take()?, members: row.take_json()? })
}

pub async fn insert(tx: &mut Transaction, operation: OperationKey, chunk: &Chunk) -> Result<()> {
    let (Some((first, _)), Some((last, _))) = (chunk.members.first(), chunk.members.last()) else { return Ok(()) };
    change(
        Table::TargetChunk,
        "INSERT INTO target_chunk (operation, first_position, region, first_account, last_account, targets)
         VALUES (?, ?, ?, ?, ?, ?)",
    )
    .bind(operation)
    .bind(chunk.first)
    .bind(&chunk.region)
    .bind(first)
    .bind(last)
    .bind(Json(&chunk.members))
    .execute(tx)
    .await
}

/// `position` must be one of the operation's.
pub async fn containing(tx: &mut Transaction, operation: OperationKey, position: Position) -> Result<Chunk> {
    let earlier = select(operation).push("AND first_position <= ?").bind(position);
    let chunk = earlier.push("ORDER BY first_position DESC LIMIT 1").optional(tx, read).await?;
    let missing = || StoreError::Unreadable(format!("operation {} has no target {position}", operation.0));
    chunk.filter(|chunk| position < chunk.end()).ok_or_else(missing)
}

/// The chunks that may hold any of these accounts.
pub async fn spanning(
    tx: &mut Transaction,
    operation: OperationKey,
    region: &Region,
    accounts: RangeInclusive<&AccountId>,
) -> Result<Vec<Chunk>> {
    let select = select(operation).push("AND region = ? AND last_account >= ? AND first_account <= ?");
    select.bind(region).bind(accounts.start()).bind(accounts.end()).rows(tx, read).await
}
