//! The actions behind `py_import`, and behind a hub's files from inside a wheel.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use walkdir::WalkDir;

use super::link;
use crate::archive::{self, Options};
use crate::file;
use crate::report::{self, with_hint};
use crate::wheel::install::{install, install_part};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// Everything into the folder `out`.
    Together {
        wheels: Vec<PathBuf>,
        zips: Vec<PathBuf>,
        /// Files or folders that are installed already, each with its path under `out`.
        copies: Vec<(PathBuf, PathBuf)>,
        runtime: Option<link::Runtime>,
        out: PathBuf,
    },
    /// The file that is installed at `path`, as the file `out`.
    File {
        wheel: PathBuf,
        path: String,
        out: PathBuf,
    },
}

pub fn run(request: Request) -> Result<()> {
    match request {
        Request::File { wheel, path, out } => super::take_one(&path, &out, |folder, options| {
            install_part(&wheel, folder, options)
        })
        .with_context(|| format!("cannot take a file from {}", wheel.display())),
        Request::Together {
            wheels,
            zips,
            copies,
            runtime,
            out,
        } => {
            let wheels = wheels.iter().map(|wheel| install(wheel, &out));
            let zips = zips
                .iter()
                .map(|zip| archive::unpack(zip, &out, &Options::default()));
            for unpacked in wheels.chain(zips) {
                unpacked?.warnings.iter().for_each(report::warn);
            }
            copies.iter().try_for_each(|(from, to)| {
                copy_tree(from, &out.join(to))
                    .with_context(|| format!("cannot install {}", from.display()))
            })?;
            runtime.map_or(Ok(()), |runtime| link::link(&out, &runtime))
        }
    }
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    // A sandbox shows each input as a link.
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let inside = entry.path().strip_prefix(from)?;
            copy_file(
                entry.path(),
                &to.components()
                    .chain(inside.components())
                    .collect::<PathBuf>(),
            )?;
        }
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        return file::same_bytes(from, to)?.then_some(()).ok_or_else(|| {
            with_hint(
                format!("{} is there already, with other content", to.display()),
                "take one of the two out of `wheel_deps`",
            )
        });
    }
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to)?;
    let executable = fs::metadata(to)?.permissions().mode() & 0o100 != 0;
    let mode = if executable { 0o755 } else { 0o644 };
    Ok(fs::set_permissions(to, fs::Permissions::from_mode(mode))?)
}
