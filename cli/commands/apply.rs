//! `apply`.

use std::path::Path;

use stackfleet_proto::v1::ApplyStackSetRequest;

use super::follow;
use crate::args::{OperationFlags, PreferenceFlags};
use crate::client::{Client, Stub};
use crate::error::Result;
use crate::manifest;
use crate::output::Report;

pub async fn run(client: &mut Client, path: &Path, prune: bool, mut flags: OperationFlags) -> Result<Report> {
    let (request, preferences) = manifest::read(path)?;
    if flags.preferences != PreferenceFlags::default() {
        flags.preferences = flags.preferences.or(preferences);
    }
    let request = ApplyStackSetRequest {
        scope: client.scope(),
        prune,
        options: Some(follow::options(client, &flags)?),
        ..request
    };
    let response = client.call(request, Stub::apply_stack_set).await.map_err(|error| error.in_file(path))?;
    follow::conclude(client, &flags, response.operations, response.notices).await
}
