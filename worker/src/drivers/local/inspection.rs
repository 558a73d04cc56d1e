//! Reads a stack's folder, and changes nothing.

use stackfleet_proto::v1::{ResourceChange, ResourceDrift, ResourceDriftStatus, ResourceEffect};
use stackfleet_template::Stack;

use super::folder::Folder;
use super::records::{ResourceRecord, Resources};
use crate::drift::{self, differences};
use crate::job::{Deployed, Failure, Job, Observed};

pub(super) fn observe(folder: &Folder) -> Result<Observed, Failure> {
    let record = folder.stack()?.ok_or_else(|| Failure::untouched("there is no such stack"))?;
    if record.template.is_empty() {
        return Err(Failure::untouched("the stack has never been deployed with success"));
    }
    Ok(Observed {
        stack: Deployed { stack_id: record.stack_id, outputs: record.outputs },
        template: record.template,
        values: record.parameters,
    })
}

pub(super) fn detect_drift(job: &Job, folder: &Folder) -> Result<Vec<ResourceDrift>, Failure> {
    let record = folder.stack()?.unwrap_or_default();
    let values = job.values();
    let stack =
        Stack::new(&job.source.template, &values, job.identity(&record.stack_id)).map_err(Failure::untouched)?;
    let mut drifts = Vec::from_iter(observe(folder).ok().and_then(|observed| drift::of_stack(job, &observed)));
    // As they were deployed, so that one edit does not show in every resource that refers to it.
    let mut deployed = Resources::default();
    for logical_id in stack.logical_ids() {
        let expected = stack.resource(logical_id, &deployed).map_err(Failure::untouched)?;
        let physical_id = record.resources.get(logical_id).map(|claim| claim.physical_id.clone()).unwrap_or_default();
        let expected = ResourceRecord { type_name: expected.type_name, physical_id, properties: expected.properties };
        let found = folder.resource(logical_id).map(|actual| match actual {
            Ok(actual) => [
                differences("", Some(&expected.properties), Some(&actual.properties)),
                differences("Type", Some(&expected.type_name.as_str().into()), Some(&actual.type_name.into())),
                differences(
                    "PhysicalId",
                    Some(&expected.physical_id.as_str().into()),
                    Some(&actual.physical_id.into()),
                ),
            ]
            .concat(),
            Err(_) => differences("", Some(&"a resource".into()), Some(&"a file that cannot be read as one".into())),
        });
        let status = match &found {
            None => ResourceDriftStatus::Deleted,
            Some(found) if found.is_empty() => ResourceDriftStatus::InSync,
            Some(_) => ResourceDriftStatus::Modified,
        };
        drifts.push(ResourceDrift {
            logical_id: logical_id.to_owned(),
            physical_id: expected.physical_id.clone(),
            r#type: expected.type_name.clone(),
            status: status.into(),
            differences: found.unwrap_or_default(),
        });
        deployed.0.insert(logical_id.to_owned(), expected);
    }
    Ok(drifts)
}

/// Against the files as they are, so it also shows what would undo an edit.
pub(super) fn preview(job: &Job, folder: &Folder) -> Result<Vec<ResourceChange>, Failure> {
    let (record, values) = (folder.stack()?.unwrap_or_default(), job.values());
    let stack =
        Stack::new(&job.source.template, &values, job.identity(&record.stack_id)).map_err(Failure::untouched)?;
    let existing = |logical_id: &str| folder.resource(logical_id).and_then(Result::ok);
    let change = |logical_id: &str, resource: &ResourceRecord, effect: ResourceEffect, properties| ResourceChange {
        logical_id: logical_id.to_owned(),
        r#type: resource.type_name.clone(),
        effect: effect.into(),
        properties,
        ..ResourceChange::default()
    };
    let (mut resources, mut changes) = (Resources::default(), Vec::new());
    for logical_id in stack.logical_ids() {
        let wanted = stack.resource(logical_id, &resources).map_err(Failure::untouched)?;
        let mut wanted =
            ResourceRecord { type_name: wanted.type_name, physical_id: String::new(), properties: wanted.properties };
        match existing(logical_id) {
            None => changes.push(change(logical_id, &wanted, ResourceEffect::Add, Vec::new())),
            Some(found) if found.type_name != wanted.type_name => {
                changes.push(change(logical_id, &wanted, ResourceEffect::Replace, Vec::new()))
            }
            Some(found) => {
                let names = [&found, &wanted]
                    .into_iter()
                    .filter_map(|one| one.properties.as_object())
                    .flat_map(|all| all.keys());
                let differing: Vec<_> =
                    names.filter(|name| found.properties.get(name) != wanted.properties.get(name)).cloned().collect();
                changes.extend(
                    (!differing.is_empty()).then(|| change(logical_id, &wanted, ResourceEffect::Modify, differing)),
                );
                wanted.physical_id = found.physical_id;
            }
        }
        resources.0.insert(logical_id.to_owned(), wanted);
    }
    let dropped = record.resources.keys().filter(|logical_id| !resources.0.contains_key(*logical_id));
    changes.extend(
        dropped.filter_map(|logical_id| {
            Some(change(logical_id, &existing(logical_id)?, ResourceEffect::Remove, Vec::new()))
        }),
    );
    Ok(changes)
}
