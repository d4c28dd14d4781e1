//! Runs a program on the lock's glibc, libstdc++ and libgcc, where the host's are too old.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Environment, Launcher};
use crate::report::with_hint;
use crate::runtime::host::{Age, loader_takes_argv0};
use crate::runtime::layout;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    /// The lock's loader. The other libraries are beside it.
    loader: PathBuf,
    /// `native/glibc/relay.c`.
    relay: PathBuf,
}

/// A symbol version that the libraries of a folder need, and that this machine's C or C++ library lacks.
pub fn version_that_host_lacks(folder: &Path) -> Result<Option<String>> {
    let names = folder.read_dir().into_iter().flatten().flatten();
    let names = names.filter_map(|file| file.file_name().into_string().ok());
    let libraries = names.filter(|name| layout::is_exact_library_name(name));
    let libraries: Vec<String> = libraries.map(|name| format!("./{name}")).collect();
    if libraries.is_empty() {
        return Ok(None);
    }
    // As for `ldd`, the loader maps the libraries, prints each version that it misses, and runs nothing.
    let trace = Command::new("/bin/sh")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_PRELOAD", libraries.join(":"))
        .env_remove("LD_AUDIT")
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .context("cannot ask this machine's loader about the runtime")?;
    let complaints = String::from_utf8_lossy(&trace.stderr);
    let mut quoted = complaints.split(['`', '\'']);
    Ok(quoted
        .find(|word| Age::of(word).is_some())
        .map(str::to_owned))
}

/// `folders` hold the libraries that the program may load.
pub fn use_locked_if_needed(
    launcher: &Launcher,
    folders: &[PathBuf],
    environment: &mut Environment,
) -> Result<()> {
    let mut lacks = folders.iter().map(|folder| version_that_host_lacks(folder));
    let Some(version) = lacks.find_map(Result::transpose).transpose()? else {
        return Ok(());
    };
    let Some(files) = &launcher.request.glibc else {
        return Err(with_hint(
            format!(
                "the runtime needs {version}, which this machine lacks, and the lock has no glibc"
            ),
            "lock `libc6` and `libstdc++6` from the runtime's distribution, or use a newer machine",
        ));
    };
    let [loader, relay] = [&files.loader, &files.relay].map(|path| launcher.runfiles.own(path));
    ensure!(
        !loader.to_string_lossy().contains([':', ';']),
        with_hint(
            format!(
                "the loader cannot search a path with `:` or `;`, such as {}",
                loader.display()
            ),
            "give Bazel another `--output_base`"
        )
    );
    if loader_takes_argv0(&loader)? {
        environment.set("ACCEL_LOADER_TAKES_ARGV0", "1");
    }
    environment.set("ACCEL_LOADER_PATH", loader.with_file_name(""));
    environment.set("ACCEL_LOADER", loader);
    environment.prepend("LD_AUDIT", relay);
    Ok(())
}
