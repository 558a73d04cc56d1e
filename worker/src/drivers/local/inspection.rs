//! Reads a stack's folder, and changes nothing.

use stackfleet_proto::v1::{ResourceDrift, ResourceDriftStatus};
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
