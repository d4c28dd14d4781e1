//! Makes a relocatable object of clang's newer offload driver register itself, as the older one's do.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::driver::{self, Clang};
use super::relocatable::{self, ENTRIES_SECTION, FATBIN, HANDLE};
use crate::limits::FILE_SIZE;

/// `struct Entry` of `register.c`: its size, how it starts, and where its `size` is.
const ENTRY_SIZE: usize = 56;
const ENTRY_START: [u8; 10] = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0];
const SIZE_FIELD: std::ops::Range<usize> = 32..40;

/// Edits `host` in place, and returns an object to go with it. That one also holds `package`, the device code.
pub fn registrar(clang: &Clang, host: &Path, package: &Path, id: &str) -> Result<PathBuf> {
    let object = FILE_SIZE.read(host)?;
    let entries = relocatable::section(&object, ENTRIES_SECTION)?.unwrap_or_default();
    let entries: Vec<&[u8]> = entries.chunks(ENTRY_SIZE).collect();
    ensure!(
        (entries.iter()).all(|entry| entry.len() == ENTRY_SIZE && entry.starts_with(&ENTRY_START)),
        "this clang lists its kernels in a form that is newer than rules_accel"
    );
    let (symbol, own_section) = (format!("__hip_entries_{id}"), ".data.hip_entries");
    let (source, out) = (clang.temporary("register.c"), clang.temporary("register.o"));
    if entries.is_empty() {
        fs_err::write(&source, "")?;
    } else {
        fs_err::write(&source, include_str!("register.c"))?;
        // Versions of objcopy differ in which of these they do first.
        for edit in [
            format!("--rename-section={ENTRIES_SECTION}={own_section}"),
            format!("--add-symbol={symbol}={own_section}:0,global,hidden"),
        ] {
            driver::run(clang.helper("llvm-objcopy")?.arg(edit).arg(host))?;
        }
    }
    let has_variables = entries.iter().any(|entry| entry[SIZE_FIELD] != [0; 8]);
    driver::run(
        (clang.plain_command())
            .args([
                format!("-DENTRIES={symbol}"),
                format!("-DCOUNT={}", entries.len()),
                format!("-DFATBIN={FATBIN}_{id}"),
                format!("-DHANDLE={HANDLE}_{id}"),
                format!("-DHAS_VARIABLES={}", u8::from(has_variables)),
            ])
            .args(["-O1", "-fPIC", "-Xclang"])
            .arg(format!("-fembed-offload-object={}", package.display()))
            .arg("-c")
            .args([&source, Path::new("-o"), &out]),
    )?;
    Ok(out)
}
