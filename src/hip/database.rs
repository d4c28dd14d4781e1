//! `compile_commands.json`: an action describes each target, and a hub's `:compile_commands` gathers those.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::driver::Clang;
use super::units::Unit;
use crate::report::{self, with_hint};
use crate::{file, text};

/// Mirrors `bazel/private/hip_actions.bzl`.
const DESCRIPTION: &str = "/hip-commands.json";

const DATABASE: &str = "compile_commands.json";

/// An editor's clang may be older or newer than these flags, and they do not change what a source means.
const NOT_FOR_EDITORS: [&str; 3] = [
    "--no-offload-",
    "--offload-compress",
    "--offload-new-driver",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Describe {
    srcs: Vec<PathBuf>,
    out: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gather {
    /// This aspect puts the descriptions of a target and its dependencies in this output group.
    aspect: String,
    output_group: String,
}

/// One target, with paths as an action sees them.
#[derive(Serialize, Deserialize)]
struct Description {
    command: Vec<String>,
    sources: Vec<String>,
}

pub fn describe(request: Describe, command: &[OsString]) -> Result<()> {
    let clang = Clang::new(command)?;
    let mut command = vec![clang.program.display().to_string()];
    let is_kept = |flag: &String| !NOT_FOR_EDITORS.iter().any(|start| flag.starts_with(start));
    command.extend(clang.flags.into_iter().filter(is_kept));
    command.extend(["--cuda-host-only", "-x", "hip", "-c"].map(str::to_owned));
    let mut sources = Vec::new();
    for entry in &request.srcs {
        let units = Unit::all(entry, "")?;
        sources.extend(
            units
                .iter()
                .map(|unit| unit.file(entry, "").display().to_string()),
        );
    }
    Ok(fs_err::write(
        &request.out,
        serde_json::to_vec(&Description { command, sources })?,
    )?)
}

/// Builds the descriptions. Returns Bazel's execution root, and their paths.
fn build(
    request: &Gather,
    workspace: &Path,
    arguments: &[OsString],
) -> Result<(PathBuf, Vec<PathBuf>)> {
    let events = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
    // A flag's value may be a word of its own, so only a label counts.
    let is_label = |word: &str| {
        word.starts_with(['/', '@', ':'])
            || word.ends_with("...")
            || !word.starts_with('-') && word.contains(':')
    };
    let names_targets = (arguments.iter()).any(|word| is_label(&word.to_string_lossy()));
    let mut bazel = Command::new("bazel");
    bazel
        .current_dir(
            std::env::var_os("BUILD_WORKING_DIRECTORY").map_or(workspace.into(), PathBuf::from),
        )
        .args(["build", "--norun_validations", "--show_result=0"])
        .arg(format!("--aspects={}", request.aspect))
        .arg(format!("--output_groups={}", request.output_group))
        .arg(format!(
            "--build_event_json_file={}",
            events.path().display()
        ))
        .args(arguments)
        .args((!names_targets).then_some("//..."));
    let status = (bazel.status())
        .map_err(|error| with_hint(format!("cannot start `bazel`: {error}"), "put it on PATH"))?;
    ensure!(
        status.success(),
        "`bazel build` ended with {status}, so {DATABASE} is unchanged"
    );
    let (mut root, mut descriptions) = (None, Vec::new());
    for line in text::read(events.path())?.lines() {
        let event: Value =
            serde_json::from_str(line).context("cannot understand Bazel's events")?;
        root = root.or(event["workspaceInfo"]["localExecRoot"]
            .as_str()
            .map(PathBuf::from));
        for file in event["namedSetOfFiles"]["files"]
            .as_array()
            .into_iter()
            .flatten()
        {
            if let Some(name) = file["name"]
                .as_str()
                .filter(|name| name.ends_with(DESCRIPTION))
            {
                let folders = file["pathPrefix"].as_array().into_iter().flatten();
                descriptions.push(PathBuf::from_iter(
                    folders.filter_map(Value::as_str).chain([name]),
                ));
            }
        }
    }
    descriptions.sort();
    Ok((
        root.context("Bazel did not name its execution root")?,
        descriptions,
    ))
}

/// Makes a path in a word hold from the workspace, whose folder has neither outputs nor other repositories.
/// The execution root has both, but the next build unlinks the repositories that it does not use.
fn anchored(word: &str, root: &Path) -> String {
    let output_base = root.ancestors().nth(2).unwrap_or(root);
    for (top, home) in [("bazel-out/", root), ("external/", output_base)] {
        if let Some((flag, rest)) = word.split_once(top)
            && !flag.contains('/')
            && !flag.starts_with("-D")
            && (["", "@", "-I", "-iquote", "-isystem", "-idirafter"].contains(&flag)
                || flag.ends_with('='))
        {
            return format!("{flag}{}/{top}{rest}", home.display());
        }
    }
    word.to_owned()
}

fn existing_entries(path: &Path) -> Result<Vec<Value>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    serde_json::from_str(&text::read(path)?).map_err(|error| {
        with_hint(
            format!("{} is not a list of commands: {error}", path.display()),
            "mend it or remove it",
        )
    })
}

/// `arguments` are for `bazel build`.
pub fn gather(request: Gather, arguments: &[OsString]) -> Result<()> {
    let workspace = std::env::var_os("BUILD_WORKSPACE_DIRECTORY").map(PathBuf::from);
    let workspace = workspace
        .ok_or_else(|| with_hint("the workspace is unknown", "start this with `bazel run`"))?;
    let path = workspace.join(DATABASE);
    // A file that cannot be kept is refused before the wait for the build.
    existing_entries(&path)?;
    let (root, descriptions) = build(&request, &workspace, arguments)?;
    let mut ours = BTreeMap::new();
    for description in descriptions {
        let Description { command, sources } =
            serde_json::from_str(&text::read(&root.join(description))?)?;
        for source in sources {
            let file = workspace.join(anchored(&source, &root));
            let words = command
                .iter()
                .chain([&source])
                .map(|word| anchored(word, &root));
            let entry =
                json!({"directory": workspace, "file": file, "arguments": Vec::from_iter(words)});
            ours.entry(file).or_insert(entry);
        }
    }
    if ours.is_empty() {
        return Err(with_hint(
            "the targets have no HIP source",
            "after `--`, name targets that are or depend on a `hip_library`, or a pattern such as `//...`",
        ));
    }
    let _turn = file::Turn::take(&[&path])?;
    let mut entries = existing_entries(&path)?;
    entries.retain(|entry| {
        let field = |name| Path::new(entry[name].as_str().unwrap_or_default());
        !ours.contains_key(&field("directory").join(field("file")))
    });
    let summary = text::count(ours.len(), "HIP source");
    entries.extend(ours.into_values());
    file::replace(&path, &serde_json::to_vec_pretty(&entries)?)?;
    report::note(format!("Wrote {summary} to {}", path.display()));
    Ok(())
}
