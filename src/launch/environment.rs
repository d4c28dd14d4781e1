//! The variables that a program is started with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::report::with_hint;

/// Changes to this process's variables. `None` removes one.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, Option<OsString>>);

impl Environment {
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), Some(value.as_ref().into()));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.insert(name.into(), None);
    }

    /// Puts an entry first in a list with colons.
    pub fn prepend(&mut self, name: &str, entry: impl AsRef<OsStr>) {
        let old = (self.0.get(name).cloned()).unwrap_or_else(|| std::env::var_os(name));
        let mut list = entry.as_ref().to_owned();
        list.extend(
            old.iter()
                .filter(|old| !old.is_empty())
                .flat_map(|old| [":".as_ref(), old.as_os_str()]),
        );
        self.set(name, list);
    }

    /// Has the loader put a library in front of all others. `folder` takes a link to the library.
    pub fn preload(&mut self, library: &Path, folder: &Path) -> Result<()> {
        // LD_PRELOAD cannot hold a space or a colon, which a workspace's path may have.
        let is_nameable = |path: &Path| !path.to_string_lossy().contains([' ', ':']);
        let link = folder.join(library.file_name().unwrap_or_default());
        if is_nameable(library) {
            self.prepend("LD_PRELOAD", library);
        } else {
            ensure!(
                is_nameable(&link),
                with_hint(
                    format!("the loader cannot preload {}", library.display()),
                    "set TMPDIR to a folder whose path has no space or colon"
                )
            );
            std::os::unix::fs::symlink(library, &link)?;
            self.prepend("LD_PRELOAD", link);
        }
        // AddressSanitizer would refuse to start behind another library.
        self.prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
        Ok(())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
