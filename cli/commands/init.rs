//! `init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::json;

use crate::error::{Error, Result};
use crate::input::files::problem_in;
use crate::output::Report;

/// The manifest comes first.
const EXAMPLES: [(&str, &str); 4] = [
    ("baseline.yaml", include_str!("../../docs/examples/baseline.yaml")),
    ("baseline.template.yaml", include_str!("../../docs/examples/baseline.template.yaml")),
    ("organization.yaml", include_str!("../../docs/examples/organization.yaml")),
    ("by-unit.yaml", include_str!("../../docs/examples/by-unit.yaml")),
];

pub fn run(directory: &Path) -> Result<Report> {
    let paths = EXAMPLES.map(|(name, _)| directory.strip_prefix(".").unwrap_or(directory).join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(problem_in(taken, "it exists already, and is left as it is; name another folder"));
    }
    fs::create_dir_all(directory)
        .map_err(|cause| problem_in(directory, format!("cannot make this folder: {cause}")))?;
    for (path, (_, content)) in paths.iter().zip(EXAMPLES) {
        let written = File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes()));
        written.map_err(|cause| Error::failed(format!("cannot write {}: {cause}", path.display())))?;
    }
    let names = paths.map(|path| path.display().to_string());
    let text =
        format!("Wrote {}.\nRehearse the rollout, with no cloud: stackfleet apply {}", names.join(", "), names[0]);
    Ok(Report::of(text, json!({ "files": names })))
}
