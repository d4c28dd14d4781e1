//! The actions behind `py_import`, and behind a hub's files from inside a wheel.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::link;
use crate::archive::{self, Options};
use crate::bazel::native;
use crate::report::{self, with_hint};
use crate::wheel::install::{install, install_part};
use crate::{file, path, text};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// Everything into the folder `out`.
    Together {
        wheels: Vec<PathBuf>,
        zips: Vec<PathBuf>,
        /// Files or folders that are installed already, each with its path under `out`.
        copies: Vec<(PathBuf, String)>,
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
            let mut folder = Folder::new(&out);
            for wheel in &wheels {
                folder.unpack(wheel, |to| install(wheel, to))?;
            }
            for zip in &zips {
                folder.unpack(zip, |to| archive::unpack(zip, to, &Options::default()))?;
            }
            for (from, to) in &copies {
                folder.add(from, from, to)?;
            }
            runtime.map_or(Ok(()), |runtime| link::link(&out, &runtime))
        }
    }
}

/// The folder that everything goes in. As under pip, which installs a wheel over its dependencies,
/// two of them may have a file at one path. The first that is added stays.
struct Folder<'a> {
    path: &'a Path,
    is_empty: bool,
}

impl<'a> Folder<'a> {
    fn new(path: &'a Path) -> Self {
        Self {
            path,
            is_empty: true,
        }
    }

    fn unpack(
        &mut self,
        archive: &Path,
        unpack: impl FnOnce(&Path) -> Result<archive::Unpacked>,
    ) -> Result<()> {
        let unpack = |to| unpack(to).map(|it| it.warnings.iter().for_each(report::warn));
        if std::mem::take(&mut self.is_empty) {
            return unpack(self.path);
        }
        let staged = tempfile::tempdir_in(std::path::absolute(self.path)?.with_file_name(""))?;
        unpack(staged.path())?;
        self.add(archive, staged.path(), "")
    }

    /// Puts the files at or under `from` at `place`. `source` is what a message calls them.
    fn add(&self, source: &Path, from: &Path, place: &str) -> Result<()> {
        let context = || format!("cannot install {}", source.display());
        let mut differing = Vec::new();
        for (inside, file) in
            file::files_under(from, file::BrokenLinks::Refuse).with_context(context)?
        {
            let path = path::join(place, &inside.to_string_lossy());
            let to = native::under(&self.path.join(place), inside);
            if to.is_file() {
                differing.extend((!file::same_bytes(&file, &to)?).then_some(path));
                continue;
            }
            let is_blocked = to.is_dir() || to.ancestors().any(Path::is_file);
            let clash = || {
                with_hint(
                    format!(
                        "{}: one has a file where the other has a folder, at `{path}`",
                        context()
                    ),
                    "take one of the two out of `wheel_deps` or `zip_deps`",
                )
            };
            ensure!(!is_blocked, clash());
            copy_file(&file, &to).with_context(context)?;
        }
        if !differing.is_empty() {
            report::warn(format!(
                "{} has other content for {}; what was installed first stays",
                source.display(),
                text::quoted(&differing)
            ));
        }
        Ok(())
    }
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    fs::copy(from, to)?;
    let executable = fs::metadata(to)?.permissions().mode() & 0o100 != 0;
    let mode = if executable { 0o755 } else { 0o644 };
    Ok(fs::set_permissions(to, fs::Permissions::from_mode(mode))?)
}
