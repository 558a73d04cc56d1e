//! A stack's folder: the only part of the driver that touches the disk.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{fs, panic};

use super::records::{self, ResourceRecord, STACK_FILE, StackRecord, resource_file};
use crate::job::{Failure, Job};
use crate::lease::Lease;

pub(super) struct Folder {
    path: PathBuf,
    lease: Lease,
    /// As they are on the disk.
    files: HashMap<String, Vec<u8>>,
    /// What each changed file held before, oldest change first.
    undo: Vec<(String, Option<Vec<u8>>)>,
}

/// Whether `name` can only mean something directly inside a folder.
pub(super) fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\\', ':', '\0'])
}

async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let work = move || work(&path).map_err(|error| Failure::new(format!("{}: {error}", path.display())));
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => {
            error.try_into_panic().map_or_else(|error| Err(Failure::new(error)), |panic| panic::resume_unwind(panic))
        }
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Folder {
    /// Reads what is there. The folder itself is made by the first write.
    pub async fn open(root: &Path, job: &Job) -> Result<Self, Failure> {
        let names = [&job.task.account, &job.task.region, &job.task.stack_name];
        if let Some(name) = names.iter().find(|name| !is_plain(name)) {
            return Err(Failure::untouched(format!("{name:?} cannot be the name of a folder")));
        }
        let path = names.iter().fold(root.to_owned(), |path, name| path.join(name));
        let depth = names.len();
        let files = blocking(path.clone(), move |path| {
            if path.ancestors().take(depth).any(Path::is_symlink) {
                return Err(io::Error::other("it is behind a link, which could lead out of the root"));
            }
            let mut files = HashMap::new();
            for entry in unless_missing(fs::read_dir(path))?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name().into_string().unwrap_or_default();
                if (name == STACK_FILE || name.ends_with(".json")) && entry.file_type()?.is_file() {
                    files.insert(name, fs::read(entry.path())?);
                }
            }
            Ok(files)
        });
        let files = files.await.map_err(|failure| Failure::untouched(failure.reason))?;
        Ok(Self { path, lease: job.lease.clone(), files, undo: Vec::new() })
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.files.get(name).map(Vec::as_slice)
    }

    pub fn stack(&self) -> Result<Option<StackRecord>, Failure> {
        let damaged = |error| Failure::untouched(format!("the stack's {STACK_FILE} file is damaged: {error}"));
        self.get(STACK_FILE).map(records::from_bytes).transpose().map_err(damaged)
    }

    pub fn resource(&self, logical_id: &str) -> Option<serde_json::Result<ResourceRecord>> {
        self.get(&resource_file(logical_id)).map(records::from_bytes)
    }

    /// Whether the account and region, which hold this folder, also hold `name`.
    pub async fn has_neighbour(&self, name: &str) -> Result<bool, Failure> {
        blocking(self.path.with_file_name(name), Path::try_exists).await
    }

    /// Writes the file, or with `None` removes it. One that is already so is left alone.
    pub async fn set(&mut self, name: &str, content: Option<Vec<u8>>) -> Result<(), Failure> {
        if self.files.get(name) != content.as_ref() {
            let before = self.replace(name, content).await?;
            self.undo.push((name.to_owned(), before));
        }
        Ok(())
    }

    pub async fn roll_back(&mut self) -> Result<(), Failure> {
        while let Some((name, before)) = self.undo.pop() {
            self.replace(&name, before).await?;
        }
        Ok(())
    }

    async fn replace(&mut self, name: &str, content: Option<Vec<u8>>) -> Result<Option<Vec<u8>>, Failure> {
        if !is_plain(name) {
            return Err(Failure::new(format!("{name:?} cannot be the name of a file")));
        }
        let (folder, written) = (self.path.clone(), content.clone());
        self.lease.confirm().await;
        blocking(self.path.join(name), move |path| match written {
            Some(bytes) => write_whole(&folder, path, &bytes),
            None => {
                unless_missing(fs::remove_file(path))?;
                // This succeeds only for the last file.
                let _ = fs::remove_dir(folder);
                Ok(())
            }
        })
        .await?;
        Ok(match content {
            Some(bytes) => self.files.insert(name.to_owned(), bytes),
            None => self.files.remove(name),
        })
    }
}

/// By way of another name, so that a worker that dies leaves no half of a file.
fn write_whole(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let draft = folder.join(".draft");
    unless_missing(fs::remove_file(&draft))?;
    let written =
        fs::File::create_new(&draft).and_then(|mut file| file.write_all(bytes)).and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
