//! Holds every type that is stored as JSON against the samples in `control-plane/golden`, one on each line.
//!
//! | Folder | Its samples |
//! | --- | --- |
//! | `schema-N` | May be stored only once no server older than schema N can write. A released folder never changes. |
//! | `ignored-by-schema-N` | Have members that servers of schema N do not know, but can do without. |
//!
//! A sample must be written back exactly as it was read, and every field and variant must occur in some sample. So
//! a new one fails these tests until older data is read without it, and a new sample says who may meet it.

mod tracer;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use stackfleet_domain::ids::Digest;

use self::tracer::{Members, Tracer};
use crate::store::engine::column::Stored;
use crate::store::engine::schema;

#[derive(Default)]
pub(super) struct GoldenFiles {
    members: Members,
    checked: BTreeSet<PathBuf>,
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

impl GoldenFiles {
    pub fn check<T: Stored + DeserializeOwned>(&mut self, name: &str) {
        let folders = entries(&in_crate("golden"));
        let files = folders.iter().map(|folder| (folder, folder.join(format!("{name}.jsonl"))));
        let files: Vec<_> = files.filter(|(_, file)| file.exists()).collect();
        assert!(!files.is_empty(), "{name} has no golden file");
        for (folder, file) in files {
            let oldest: i64 = folder.to_str().unwrap().rsplit_once("schema-").unwrap().1.parse().unwrap();
            for (number, line) in (1..).zip(fs::read_to_string(&file).unwrap().lines()) {
                let place = format!("{}:{number}", file.display());
                let value: T = serde_json::from_str(line).unwrap_or_else(|cause| panic!("{place}: {cause}"));
                assert_eq!(serde_json::to_string(&value).unwrap(), line, "{place} is not written as it was read");
                assert_eq!(schema::oldest_for(value.features()), oldest, "{place} declares the wrong features");
                T::deserialize(Tracer::new(&serde_json::from_str(line).unwrap(), &self.members)).unwrap();
            }
            self.checked.insert(file);
        }
    }
}

#[test]
fn every_stored_type_reads_and_writes_its_samples_and_they_show_every_member() {
    let mut files = GoldenFiles::default();
    super::types::check_golden_files(&mut files);
    assert_eq!(files.members.unseen(), [""; 0], "these are in no sample");
    let all: BTreeSet<_> = entries(&in_crate("golden")).iter().flat_map(|folder| entries(folder)).collect();
    assert_eq!(files.checked, all, "a type that was stored must still be read");
}

/// A server refuses a database whose migrations differ from its own in any byte. Write a new migration instead.
#[test]
fn released_migrations_and_samples_are_frozen() {
    let digest = |files: BTreeSet<PathBuf>| {
        Digest::of(&files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<String>()).to_string()
    };
    assert_eq!(
        digest([in_crate("migrations/sqlite/0001_initial.sql")].into()),
        "fcc96f0de18f03ab22775477267310d2352992db7d6f916a97d9aa958befd9cd"
    );
    assert_eq!(
        digest([in_crate("migrations/postgres/0001_initial.sql")].into()),
        "6192f1d439ab54de1439f9df010fd66e059528530c149a008344cce5dcb5dcb0"
    );
    assert_eq!(
        digest(entries(&in_crate("golden/schema-1"))),
        "a14a2acf714859bf4f5c071f001ae539f54a885f22a40c4ed97ac5c3177668b7"
    );
}
