//! The validation action for a runtime, a part of one, or wheels that use one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::model::{Arch, Lock};
use crate::runtime::check::{Options, check};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    lock: PathBuf,
    arch: String,
    hub: String,
    subject: Subject,
    out: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Subject {
    /// The folder of a whole runtime.
    Runtime(PathBuf),
    /// Each file of the part, by its path in the runtime.
    Part(BTreeMap<String, PathBuf>),
    Wheels {
        folder: PathBuf,
        runtime: PathBuf,
    },
}

pub fn run(request: Request) -> Result<()> {
    let lock = Lock::require(&request.lock)?;
    let is_part = !matches!(request.subject, Subject::Runtime(_));
    // The rule of a whole runtime has its own attribute for this.
    let is_off = is_part
        && (lock.manifest.iter()).any(|manifest| manifest.runtime.check_on_build == Some(false));
    let mut options = Options::for_lock(Some(lock))?;
    (options.cpu, options.hub, options.is_part) =
        (Arch::named(&request.arch).cpu, Some(request.hub), is_part);
    let mut report = String::new();
    if !is_off {
        let verdict = match request.subject {
            Subject::Runtime(folder) => check(&folder, &options)?,
            // Without a sandbox the runtime's folder also holds other parts, some of them half built.
            Subject::Part(files) => check(linked_tree(&files, &request.out)?.path(), &options)?,
            Subject::Wheels { folder, runtime } => {
                options
                    .further_folders
                    .extend(runtime.is_dir().then_some(runtime));
                check(&folder, &options)?
            }
        };
        verdict.warnings.iter().for_each(crate::report::warn);
        verdict.conclude_build("bundle")?;
        report = verdict.to_string();
    }
    Ok(fs_err::write(&request.out, report)?)
}

/// A temporary folder beside `out`, with a link to each file at its path.
fn linked_tree(files: &BTreeMap<String, PathBuf>, out: &Path) -> Result<tempfile::TempDir> {
    let tree = tempfile::tempdir_in(std::path::absolute(out)?.with_file_name(""))?;
    for (path, file) in files {
        let link = tree.path().join(path);
        fs::create_dir_all(link.with_file_name(""))?;
        std::os::unix::fs::symlink(std::path::absolute(file)?, link)?;
    }
    Ok(tree)
}
