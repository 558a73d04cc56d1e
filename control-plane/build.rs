//! Lists the console's files, so that they are built into the binary.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn gather(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => gather(&path, files)?,
            path if path
                .extension()
                .is_some_and(|ending| ["html", "css", "js", "svg"].iter().any(|served| ending == *served)) =>
            {
                files.push(path)
            }
            _ => {}
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `sqlx::migrate!` embeds the migrations, and cannot see a new one by itself.
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=console");
    let (root, mut files, mut table) = (fs::canonicalize("console")?, Vec::new(), String::new());
    gather(&root, &mut files)?;
    files.sort();
    for path in files {
        writeln!(table, "({:?}, include_bytes!({path:?})),", path.strip_prefix(&root)?)?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("console.rs"), format!("&[{table}]"))?)
}
