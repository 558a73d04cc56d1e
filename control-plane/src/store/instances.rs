//! Stack instances. Everything here takes or gives a bounded batch.

use std::collections::{BTreeMap, HashSet};

use stackfleet_domain::{
    AccountId, DetailedStatus, DriftStatus, Driver, Instance, InstanceFilter, InstanceKey, InstanceState,
    InstanceStatus, Inventory, Layers, MOST_LAYERS, OperationKey, Outputs, Placement, Region, ResourceDrift, Revision,
    SetKey, SetName, Time, Values,
};

use super::column::{Json, Row, ToCell};
use super::sql::{Sql, sql};
use super::{Result, Transaction, sets};

pub struct NewInstance {
    pub account: AccountId,
    pub stack_name: String,
    pub placement: Placement,
}

/// `None` keeps what is stored. `outputs` are stored with a `deployed_revision`.
pub struct InstanceUpdate {
    pub key: InstanceKey,
    pub operation: OperationKey,
    pub status: Option<InstanceStatus>,
    pub detail: DetailedStatus,
    pub reason: String,
    pub stack_id: Option<String>,
    pub deployed_revision: Option<Revision>,
    pub outputs: Outputs,
    pub inventory: Option<Inventory>,
    pub is_intact: Option<bool>,
}

/// An operation's visit that leaves the statuses as they are. With a status, it was a check for drift.
pub struct Visit {
    pub key: InstanceKey,
    pub operation: OperationKey,
    pub drift: Option<(DriftStatus, Time)>,
    pub resources: Vec<ResourceDrift>,
}

fn select() -> Sql {
    sql("SELECT id, account, region, stack_name, stack_id, rule_values, unit, is_departed, overrides,
            deployed_revision, deployed_rule_values, deployed_overrides, status, detail, reason, last_operation,
            drift_status, drift_checked_at, inputs, is_intact
         FROM instance")
}

fn read(row: &mut Row) -> Result<Instance> {
    Ok(Instance {
        key: row.take()?,
        account: row.take()?,
        region: row.take()?,
        stack_name: row.take()?,
        stack_id: row.take()?,
        placement: Placement { values: row.take()?, unit: row.take()?, is_departed: row.take()? },
        overrides: row.take()?,
        deployed_revision: row.take()?,
        deployed_values: row.take::<Values>()?.under(&row.take()?),
        state: InstanceState {
            status: row.take()?,
            detail: row.take()?,
            reason: row.take()?,
            last_operation: row.take()?,
        },
        drift: row.take::<Option<_>>()?.unwrap_or_default(),
        drift_checked_at: row.take()?,
        inputs: row.take()?,
        is_intact: row.take()?,
    })
}

pub async fn by_keys(tx: &mut Transaction, keys: &[InstanceKey]) -> Result<Vec<Instance>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    select().push("WHERE id IN ?").list(keys).rows(tx, read).await
}

pub async fn by_accounts(
    tx: &mut Transaction,
    set: SetKey,
    region: &Region,
    accounts: &[&AccountId],
) -> Result<Vec<Instance>> {
    let (Some(first), Some(last)) = (accounts.iter().min(), accounts.iter().max()) else { return Ok(Vec::new()) };
    // Mostly there are few others among them, and then one pass costs far less than a lookup for each.
    let most = 2 * accounts.len();
    let span =
        select().push("WHERE set_id = ? AND region = ? AND account >= ? AND account <= ? ORDER BY account LIMIT ?");
    let wanted: HashSet<_> = accounts.iter().copied().collect();
    // The others are not decoded: one of them may be damaged.
    let read_wanted = |row: &mut Row| {
        let account: AccountId = row.peek(1)?;
        Ok((wanted.contains(&account).then(|| read(row)).transpose()?, account))
    };
    let rows = span.bind(set).bind(region).bind(first).bind(last).bind(most).rows(tx, read_wanted).await?;
    let reached = rows.get(most - 1).map(|(_, account)| account.clone());
    let mut found: Vec<_> = rows.into_iter().filter_map(|(instance, _)| instance).collect();
    let Some(reached) = reached else { return Ok(found) };
    let rest: Vec<_> =
        wanted.into_iter().filter(|account| **account > reached).map(|account| [account.cell()]).collect();

    // Given a list for an index's last column, PostgreSQL would scan the whole region.
    let keys =
        sql("SELECT (SELECT id FROM instance WHERE set_id = ? AND region = ? AND account = batch.account) FROM ?")
            .bind(set)
            .bind(region)
            .batch(["account"], rest);
    let keys: Vec<_> = keys.column::<Option<InstanceKey>>(tx).await?.into_iter().flatten().collect();
    found.extend(by_keys(tx, &keys).await?);
    Ok(found)
}

/// In order of account. `filter` is applied to the stored state, and its region is ignored.
pub async fn page(
    tx: &mut Transaction,
    set: SetKey,
    region: &Region,
    filter: &InstanceFilter,
    (after, until): (Option<&AccountId>, Option<&AccountId>),
    most: usize,
) -> Result<Vec<Instance>> {
    (select().push("WHERE set_id = ? AND region = ?").bind(set).bind(region))
        .push_some("AND account > ?", after)
        .push_some("AND account <= ?", until)
        .push_some("AND account = ?", filter.account.as_ref())
        .push_some("AND status = ?", filter.status)
        .push_some("AND detail = ?", filter.detail)
        .push_some("AND COALESCE(drift_status, 'NOT_CHECKED') = ?", filter.drift)
        .push_some("AND last_operation = ?", filter.last_operation)
        .push_some("AND deployed_revision = ?", filter.deployed_revision)
        .push("ORDER BY account LIMIT ?")
        .bind(most)
        .rows(tx, read)
        .await
}

/// Of the `most` accounts that come next, the last one and their number.
pub async fn stretch(
    tx: &mut Transaction,
    (set, region): (SetKey, &Region),
    after: Option<&AccountId>,
    most: usize,
) -> Result<(Option<AccountId>, usize)> {
    sql("SELECT MAX(account), COUNT(*) FROM (SELECT account FROM instance WHERE set_id = ? AND region = ?")
        .bind(set)
        .bind(region)
        .push_some("AND account > ?", after)
        .push("ORDER BY account LIMIT ?) AS stretch")
        .bind(most)
        .one(tx, |row| Ok((row.take()?, row.take()?)))
        .await
}

/// The large parts, which lists leave out.
pub async fn details(tx: &mut Transaction, key: InstanceKey) -> Result<(Outputs, Inventory, Vec<ResourceDrift>)> {
    sql("SELECT outputs, inventory, resource_drifts FROM instance WHERE id = ?")
        .bind(key)
        .one(tx, |row| Ok((row.take()?, row.take_json::<Option<_>>()?.unwrap_or_default(), row.take()?)))
        .await
}

/// Of those that have been deployed.
pub async fn outputs(
    tx: &mut Transaction,
    keys: impl IntoIterator<Item = InstanceKey>,
) -> Result<BTreeMap<InstanceKey, Outputs>> {
    let select = sql("SELECT id, outputs FROM instance WHERE id IN ? AND deployed_revision IS NOT NULL").list(keys);
    Ok(select.rows(tx, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
}

/// Each combination of rule values and overrides that the set's instances have.
pub async fn layers(tx: &mut Transaction, set: SetKey) -> Result<Vec<Layers>> {
    sql("SELECT account, region, rule_values, overrides FROM instance WHERE id IN (
             SELECT MIN(id) FROM instance WHERE set_id = ? AND (rule_values IS NOT NULL OR overrides IS NOT NULL)
             GROUP BY rule_values, overrides LIMIT ?)")
    .bind(set)
    .bind(MOST_LAYERS)
    .rows(tx, |row| {
        Ok(Layers { account: row.take()?, region: row.take()?, rule_values: row.take()?, overrides: row.take()? })
    })
    .await
}

/// The set of this driver that has a stack of this name there.
pub async fn owner(
    tx: &mut Transaction,
    driver: Driver,
    (account, region): (&AccountId, &Region),
    stack_name: &str,
) -> Result<Option<SetName>> {
    sql("SELECT name FROM stack_set WHERE driver = ?
         AND (SELECT stack_name FROM instance WHERE set_id = stack_set.id AND region = ? AND account = ?) = ?")
    .bind(driver)
    .bind(region)
    .bind(account)
    .bind(stack_name)
    .optional(tx, Row::take)
    .await
}

pub async fn adopt(tx: &mut Transaction, key: InstanceKey, stack_name: &str, overrides: &Values) -> Result<()> {
    let update = sql("UPDATE instance SET stack_name = ?, overrides = ?, rule_values = NULL WHERE id = ?");
    update.bind(stack_name).bind(overrides).bind(key).execute(tx).await
}

pub async fn insert(
    tx: &mut Transaction,
    set: SetKey,
    region: &Region,
    overrides: &Values,
    instances: &[NewInstance],
) -> Result<Vec<(AccountId, InstanceKey)>> {
    if instances.is_empty() {
        return Ok(Vec::new());
    }
    sets::add_to_population(tx, BTreeMap::from([((set, region.clone()), instances.len() as i64)])).await?;
    sql("INSERT INTO instance (set_id, region, overrides, status, detail, reason, is_departed, is_intact, account,
             stack_name, rule_values, unit)
         SELECT ?, ?, ?, ?, ?, '', 0, 0, batch.* FROM ?")
    .bind(set)
    .bind(region)
    .bind(overrides)
    .bind(InstanceState::NEW.status)
    .bind(InstanceState::NEW.detail)
    .batch(
        ["account", "stack_name", "rule_values", "unit"],
        instances.iter().map(|new| {
            [new.account.cell(), new.stack_name.cell(), new.placement.values.cell(), new.placement.unit.cell()]
        }),
    )
    .execute(tx)
    .await?;
    // Ids rise, and nobody else is writing. This costs SQLite less than RETURNING.
    let newest = sql("SELECT account, id FROM instance ORDER BY id DESC LIMIT ?");
    newest.bind(instances.len()).rows(tx, |row| Ok((row.take()?, row.take()?))).await
}

pub async fn set_placements(tx: &mut Transaction, placements: &[(InstanceKey, Placement)]) -> Result<()> {
    let row = |(key, Placement { values, unit, is_departed }): &(InstanceKey, Placement)| {
        [key.cell(), values.cell(), unit.cell(), is_departed.cell()]
    };
    sql("UPDATE instance SET rule_values = batch.rule_values, unit = batch.unit, is_departed = batch.is_departed FROM ?")
        .batch(["id", "rule_values", "unit", "is_departed"], placements.iter().map(row))
        .join_by_id("instance")
        .execute(tx)
        .await
}

pub async fn visit(tx: &mut Transaction, visits: &[Visit]) -> Result<()> {
    let row = |Visit { key, operation, drift, resources }: &Visit| {
        let (status, time) = drift.unzip();
        [key.cell(), operation.cell(), status.cell(), time.cell(), resources.cell()]
    };
    sql("UPDATE instance SET last_operation = batch.operation,
             drift_status = COALESCE(batch.drift, drift_status),
             drift_checked_at = COALESCE(batch.checked_at, drift_checked_at),
             resource_drifts = CASE WHEN batch.drift IS NULL THEN resource_drifts ELSE batch.resources END
         FROM ?")
    .batch(["id", "operation", "drift", "checked_at", "resources"], visits.iter().map(row))
    .join_by_id("instance")
    .execute(tx)
    .await
}

/// For instances whose stacks have the definition that their set has returned to, as `revision`.
pub async fn restore(tx: &mut Transaction, keys: &[InstanceKey], revision: Revision) -> Result<()> {
    sql("UPDATE instance SET status = 'CURRENT', detail = 'SUCCEEDED', reason = '', deployed_revision = ? FROM ?")
        .bind(revision)
        .batch(["id"], keys.iter().map(|key| [key.cell()]))
        .join_by_id("instance")
        .execute(tx)
        .await
}

/// Overrides, and then inputs.
pub async fn set_values(tx: &mut Transaction, all: &[(InstanceKey, Values, Values)]) -> Result<()> {
    sql("UPDATE instance SET overrides = batch.overrides, inputs = batch.inputs FROM ?")
        .batch(
            ["id", "overrides", "inputs"],
            all.iter().map(|(key, overrides, inputs)| [key.cell(), overrides.cell(), inputs.cell()]),
        )
        .join_by_id("instance")
        .execute(tx)
        .await
}

pub async fn update(tx: &mut Transaction, updates: &[InstanceUpdate]) -> Result<()> {
    let row = |update: &InstanceUpdate| {
        let InstanceUpdate {
            key,
            operation,
            status,
            detail,
            reason,
            stack_id,
            deployed_revision,
            outputs,
            inventory,
            is_intact,
        } = update;
        [
            key.cell(),
            operation.cell(),
            status.cell(),
            detail.cell(),
            reason.cell(),
            stack_id.cell(),
            deployed_revision.cell(),
            outputs.cell(),
            inventory.as_ref().map(Json).cell(),
            is_intact.cell(),
        ]
    };
    sql("UPDATE instance SET
             last_operation = batch.operation, detail = batch.detail, reason = batch.reason,
             status = COALESCE(batch.status, instance.status),
             stack_id = COALESCE(batch.stack_id, instance.stack_id),
             deployed_revision = COALESCE(batch.revision, instance.deployed_revision),
             deployed_rule_values = CASE WHEN batch.revision IS NULL THEN deployed_rule_values ELSE rule_values END,
             deployed_overrides = CASE WHEN batch.revision IS NULL THEN deployed_overrides ELSE overrides END,
             inventory = COALESCE(batch.inventory, instance.inventory),
             is_intact = COALESCE(batch.is_intact, instance.is_intact),
             outputs = CASE WHEN batch.revision IS NULL THEN instance.outputs ELSE batch.outputs END
         FROM ?")
    .batch(
        ["id", "operation", "status", "detail", "reason", "stack_id", "revision", "outputs", "inventory", "is_intact"],
        updates.iter().map(row),
    )
    .join_by_id("instance")
    .execute(tx)
    .await
}

pub async fn delete(tx: &mut Transaction, keys: &[InstanceKey]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let delete = sql("DELETE FROM instance WHERE id IN ? RETURNING set_id, region").list(keys);
    let mut changes = BTreeMap::new();
    for place in delete.rows(tx, |row| Ok((row.take()?, row.take()?))).await? {
        *changes.entry(place).or_default() -= 1;
    }
    sets::add_to_population(tx, changes).await
}
