//! Writes a new, commented manifest, and the `MODULE.bazel` lines that go with it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::model::{Manifest, is_default};
use crate::report::{self, with_hint};
use crate::sdk;

/// TOML under construction.
struct Writer(String);

impl Writer {
    /// Empty for what TOML cannot hold, which is only a value that is not set.
    fn value(value: &impl Serialize) -> String {
        toml::Value::try_from(value).map_or_else(|_| String::new(), |value| value.to_string())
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
    out.line("# Every key is in rules_accel's docs/reference/manifest.md.\n");
    let names = manifest
        .packages
        .iter()
        .map(|name| format!("\n    {},", Writer::value(name)));
    let names: String = names.collect();
    let list = if names.is_empty() {
        "[]".into()
    } else {
        format!("[{names}\n]")
    };
    let comment =
        "Each is locked with all that it depends on. \"name (>= 1.2)\" limits the version.";
    out.always(comment, "packages", &list);
    if manifest.arches.is_empty() {
        out.always("", "# arches", "[\"amd64\"]")
    } else {
        out.key("", "arches", &manifest.arches)
    }
    if let Some((table, sdk)) = manifest.sdk().zip(sdk::release::sdk_of(manifest)) {
        out.line(&format!("\n[{}]", table.name()));
        for key in sdk.starter_keys() {
            let value = Writer::value(&key.value);
            if !matches!(&*value, "" | "[]") {
                out.always(key.comment, key.name, &value);
            } else if !key.example.is_empty() {
                out.always(key.comment, &format!("# {}", key.name), key.example);
            }
        }
    }
    if manifest.runtime.per_library {
        out.line("\n[runtime]");
        out.key(
            "A library's target carries only what that library needs.",
            "per_library",
            &true,
        );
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
    let hub = manifest
        .sdk()
        .map_or(sdk::DEFAULT_EXTENSION, |table| table.name());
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
        .find(|above| has(above, &["MODULE.bazel"]))
        .unwrap_or(&here);
    let mut inside = folder
        .ancestors()
        .take_while(|above| above.starts_with(root));
    let package = inside.find(|above| has(above, &["BUILD.bazel", "BUILD"]));
    let base = package.unwrap_or(&folder);
    let file = folder.join(path.file_name().unwrap_or_default());
    let [name, target] = [base.strip_prefix(root), file.strip_prefix(base)]
        .map(|path| path.unwrap_or(Path::new("")).display());
    (
        Writer::value(&format!("//{name}:{target}")),
        package.is_some(),
    )
}
