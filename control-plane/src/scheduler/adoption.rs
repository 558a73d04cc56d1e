//! Takes a stack that a worker has observed into a set, if it fits.

use stackfleet_domain::{Circumstances, Failure, Outcome, Refusal, Revision, Time, Values, Verdict};

use super::context::Context;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::store::targets::Target;
use crate::store::{self, Stamp, Transaction, instances, sets, templates};

/// Returns the outcome to record, and the revision that the stack then has.
pub(super) async fn conclude(
    tx: &mut Transaction,
    catalog: &Catalog,
    context: &Context,
    (target, outcome): (&Target, Outcome),
    now: Time,
) -> store::Result<(Outcome, Revision)> {
    let reason = match outcome.verdict {
        Verdict::Succeeded => match adopt(tx, catalog, context, (target, &outcome), now).await {
            Ok(revision) => return Ok((outcome, revision)),
            Err(Error::Store(error)) => return Err(error),
            Err(refusal) => refusal.to_string(),
        },
        _ => outcome.reason,
    };
    // With no stack id: it is not this set's stack.
    Ok((Outcome::new(Verdict::Failed(Failure::Declined), &reason), context.plan.revision))
}

async fn adopt(
    tx: &mut Transaction,
    catalog: &Catalog,
    context: &Context,
    (target, outcome): (&Target, &Outcome),
    now: Time,
) -> Result<Revision> {
    let invalid = |problem: String| Refusal::invalid("stack", problem);
    let (wanted, observed) = context
        .plan
        .import_at(&target.account, &target.region)
        .zip(outcome.observed.as_ref())
        .ok_or_else(|| invalid("the worker did not describe it".to_owned()))?;
    if outcome.stack_id.as_deref() != Some(wanted.as_str()) {
        Err(invalid(format!(
            "the one of this name has another id, {}",
            outcome.stack_id.as_deref().unwrap_or_default()
        )))?;
    }
    if let Some(owner) =
        instances::owner(tx, context.set.driver, (&target.account, &target.region), wanted.name()).await?
    {
        Err(invalid(format!("it belongs to the stack set {owner}")))?;
    }
    let (definition, template) = (&context.release.definition, &context.release.template);
    let (overrides, revision) = if definition.is_awaited() {
        let upload = catalog.check(observed.template.clone().unwrap_or_default()).await?;
        let stored = sets::get(tx, context.set_key).await?;
        let patch = observed.as_patch(upload.digest.clone(), &upload.template);
        let set = stored.set.patched(&patch, &upload.template, &Circumstances::NONE, &mut Vec::new())?;
        upload.store(tx).await?;
        sets::update(tx, &stored, &set, Stamp { by: &context.requested_by, at: now }).await?;
        (Values::default(), set.revision)
    } else {
        let body = templates::body(tx, &definition.template).await?.unwrap_or_default();
        (observed.overrides(definition, template, &body)?, context.plan.revision)
    };
    instances::adopt(tx, target.instance, wanted.name(), &overrides).await?;
    Ok(revision)
}
