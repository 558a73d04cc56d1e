//! `apply`.

use std::path::Path;

use stackfleet_proto::v1::ApplyStackSetRequest;

use super::follow;
use crate::args::{OperationFlags, PreferenceFlags};
use crate::client::{Client, Stub};
use crate::error::{Error, Exit, Result};
use crate::manifest;
use crate::output::Report;

pub async fn run(client: &mut Client, path: &Path, mut flags: OperationFlags) -> Result<Report> {
    let (request, preferences) = manifest::read(path)?;
    if flags.preferences != PreferenceFlags::default() {
        flags.preferences = flags.preferences.or(preferences);
    }
    let request =
        ApplyStackSetRequest { scope: client.scope(), options: Some(follow::options(client, &flags)?), ..request };
    let response = client.call(request, Stub::apply_stack_set).await.map_err(|error| match error.exit {
        Exit::Refused => Error { message: format!("{}: {}", path.display(), error.message), ..error },
        _ => error,
    })?;
    follow::conclude(client, &flags, response.operations, response.notices).await
}
