//! Proves that a directory of libraries will load, by reading files only.
//!
//! `walk` reads the files into a tree. `load` starts or opens each in `runtime::loader`, and `link`
//! binds it there. `alone`, `files`, `dlopen`, `kernels` and `headers` add what binding does not show, and
//! `conclude` makes the `verdict`.

mod alone;
mod checker;
mod conclude;
mod data;
mod dlopen;
mod files;
mod graph;
mod headers;
mod inspect;
mod kernels;
mod link;
mod literals;
mod load;
mod optional;
mod options;
mod render;
mod requirements;
mod setting;
mod supply;
mod symbols;
mod verdict;
mod walk;

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use graph::GraphFormat;
pub use options::Options;
pub use verdict::Verdict;

use crate::report::with_hint;
use checker::Checker;
use setting::Setting;

/// Checks a directory, or one file and what its search path leads to.
pub fn check(path: &Path, options: &Options) -> Result<Verdict> {
    let context = || format!("cannot check {}", path.display());
    let (tree, faults) = walk::read(path, options).with_context(context)?;
    let is_empty = !tree.files.iter().any(|file| file.is_subject);
    // A lock may rightly yield no library; otherwise an empty folder is a mistyped path.
    ensure!(
        !is_empty
            || !faults.findings.is_empty()
            || options.lock.is_some()
            || !options.further_folders.is_empty(),
        with_hint(
            format!(
                "{} has no shared library or dynamically linked program",
                path.display()
            ),
            "give the folder of a bundle, or a library",
        )
    );
    let setting = Setting::new(&tree, options);
    let literals = literals::read_literals(&tree, &options.rules).with_context(context)?;
    let mut checker = Checker::new(&setting, literals, setting.data_folders());
    (checker.findings, checker.hints) = (faults.findings, faults.hints);
    checker.load_everything();
    checker.check_files();
    checker.check_kernels().with_context(context)?;
    checker.check_headers();
    let mut is_whole = !tree.is_one_file && !options.is_part && options.further_folders.is_empty();
    if is_whole {
        // A folder that has some library may be a part of the runtime, or no runtime at all.
        let is_part = tree.subjects().any(|id| {
            tree[id]
                .soname
                .as_ref()
                .is_some_and(|soname| setting.supplier(soname).is_some())
        });
        for finding in setting.absent_roots() {
            is_whole = false;
            if is_empty || is_part {
                checker.report(is_empty, finding);
            }
        }
    }
    Ok(checker.conclude(path, is_whole))
}
