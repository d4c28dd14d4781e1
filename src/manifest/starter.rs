//! Writes a new, commented manifest, and the `MODULE.bazel` lines that go with it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{Manifest, targets::is_default};
use crate::report::{self, with_hint};

/// TOML under construction.
struct Writer(String);

impl Writer {
    /// JSON's strings, numbers and lists are also TOML's.
    fn value(value: &impl Serialize) -> String {
        serde_json::to_string(value)
            .unwrap_or_default()
            .replace("\",\"", "\", \"")
    }

    fn line(&mut self, line: &str) {
        self.0.extend([line, "\n"]);
    }

    /// Writes a key that is set, below its comment if it has one.
    fn key<T: Serialize + Default + PartialEq>(&mut self, comment: &str, key: &str, value: &T) {
        if !is_default(value) {
            self.always(comment, key, &Self::value(value));
        }
    }

    /// Writes a key, or an example of it as a comment.
    fn key_or<T: Serialize + Default + PartialEq>(
        &mut self,
        comment: &str,
        key: &str,
        value: &T,
        example: &str,
    ) {
        match is_default(value) {
            true => self.always(comment, &format!("# {key}"), example),
            false => self.key(comment, key, value),
        }
    }

    fn always(&mut self, comment: &str, key: &str, value: &str) {
        if !comment.is_empty() {
            self.line(&format!("# {comment}"));
        }
        self.line(&format!("{key} = {value}"));
    }
}

/// The text of a manifest that has no target or wheel tables.
pub fn render(manifest: &Manifest) -> String {
    let mut out =
        Writer("# After an edit, run the hub's `:lock` target or `accel-repo lock`.\n".into());
    out.line("# Every key is in rules_accel's docs/manifest.md.\n");
    let names = manifest
        .packages
        .iter()
        .map(|it| format!("\n    {},", Writer::value(it)));
    let names: String = names.collect();
    let list = if names.is_empty() {
        "[]".into()
    } else {
        format!("[{names}\n]")
    };
    let comment =
        "Each is locked with all that it depends on. \"name (>= 1.2)\" limits the version.";
    out.always(comment, "packages", &list);
    out.key_or("", "arches", &manifest.arches, "[\"amd64\"]");

    let distro = "The Ubuntu release that supplies the system libraries.";
    if let Some(rocm) = &manifest.rocm {
        out.line("\n[rocm]");
        out.key(
            "To move to another release, change this line and lock again.",
            "release",
            &rocm.release,
        );
        out.key(distro, "distro", &rocm.distro);
        out.key_or(
            "The GPU targets to keep kernels for. Without this, all are kept.",
            "gfx",
            &rocm.gfx,
            "[\"gfx942\"]",
        );
        out.key(
            "Remove this to take the newest that is not ahead of the release.",
            "graphics",
            &rocm.graphics,
        );
        out.key("", "snapshot", &rocm.snapshot);
    }
    if let Some(neuron) = &manifest.neuron {
        out.line("\n[neuron]");
        out.key(
            "The SDK version, or \"latest\". It brings the runtime, collectives and tools.",
            "release",
            &neuron.release,
        );
        out.key(distro, "distro", &neuron.distro);
        out.key("", "instance", &neuron.instance);
    }
    for source in &manifest.sources {
        out.line("\n[[source]]");
        out.key("", "urls", &source.urls);
        out.key("", "suite", &source.suite);
        out.key("", "components", &source.components);
        out.key("", "priority", &source.priority);
        out.key("", "keyring", &source.keyring);
        out.key("", "fingerprints", &source.fingerprints);
        out.key(
            "No signature is checked. If the source is signed, set `keyring` instead.",
            "trusted",
            &source.trusted,
        );
        out.key("", "check_valid_until", &source.check_valid_until);
        out.key("", "strip_prefix", &source.strip_prefix);
    }
    out.0
}

/// Refuses a path that is taken.
pub fn check_vacant(path: &Path, flag: &str) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(with_hint(
            format!("{} already exists", path.display()),
            format!("move it away, or name another file with `{flag}`"),
        ));
    }
    Ok(())
}

/// What to add to `MODULE.bazel`, and the name of the hub that it declares.
pub fn module_lines(manifest: &Manifest, path: &Path, lock: &Path) -> (String, &'static str) {
    let hub = if manifest.neuron.is_some() {
        "neuron"
    } else {
        "rocm"
    };
    let version = env!("CARGO_PKG_VERSION");
    let (label, in_package) = label(path);
    let lock = self::label(lock).0;
    if !in_package {
        report::note("Bazel needs a BUILD.bazel file beside the manifest; an empty one will do.");
    }
    // Whoever started this through Bazel has that line, and Bazel refuses a second.
    let dependency = match std::env::var_os("BUILD_WORKSPACE_DIRECTORY") {
        Some(_) => String::new(),
        None => format!("bazel_dep(name = \"rules_accel\", version = \"{version}\")\n"),
    };
    let lines = format!(
        "{dependency}\n\
         {hub} = use_extension(\"@rules_accel//bazel:extensions.bzl\", \"{hub}_packages\")\n\
         {hub}.install(name = \"{hub}\", manifest = {label}, lock = {lock})\n\
         use_repo({hub}, \"{hub}\")\n"
    );
    (lines, hub)
}

/// A file's quoted label, and whether a BUILD file makes it valid yet.
fn label(path: &Path) -> (String, bool) {
    let has = |folder: &Path, names: &[&str]| names.iter().any(|name| folder.join(name).is_file());
    let here = std::env::current_dir().unwrap_or_default();
    let folder: PathBuf = here.join(path.parent().unwrap_or(Path::new("")));
    let folder = folder.canonicalize().unwrap_or(folder);
    let root = folder
        .ancestors()
        .find(|it| has(it, &["MODULE.bazel"]))
        .unwrap_or(&here);
    let mut inside = folder.ancestors().take_while(|it| it.starts_with(root));
    let package = inside.find(|it| has(it, &["BUILD.bazel", "BUILD"]));
    let base = package.unwrap_or(&folder);
    let file = folder.join(path.file_name().unwrap_or_default());
    let [name, target] = [base.strip_prefix(root), file.strip_prefix(base)]
        .map(|it| it.unwrap_or(Path::new("")).display());
    (
        Writer::value(&format!("//{name}:{target}")),
        package.is_some(),
    )
}
