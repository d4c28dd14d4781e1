//! `accel-repo kernels`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::cli::gpus::GpuArgs;
use crate::file::{BrokenLinks, files_under};
use crate::gpu::{self, Form, Gfx, Share, Survey};
use crate::report::{self, size};

const EXAMPLES: &str = "\
Examples:
  accel-repo kernels librocsparse.so.1
  accel-repo kernels /opt/rocm/lib --gfx gfx942 --json";

/// Show how much GPU code files hold for each target, and what choosing GPUs would save.
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.help("Show what keeping only these GPUs' code would save")))]
#[command(after_help = EXAMPLES, override_usage = "accel-repo kernels [OPTIONS] <PATH>...")]
pub struct Args {
    /// Libraries, programs, kernel files, or folders of them
    #[arg(required_unless_present = "gfx", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    gpus: GpuArgs,
    /// Print JSON, which lists every file
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Surveyed {
    path: String,
    #[serde(flatten)]
    survey: Survey,
}

#[derive(Serialize)]
struct Report {
    gfx: Vec<Gfx>,
    /// Of the files that hold GPU code.
    size: u64,
    saved: u64,
    files: Vec<Surveyed>,
}

/// Each file below `root` that is not in `seen`, with its path from the folder that holds `root`.
/// A file that links also lead to is listed once, under its own name if that is below `root`.
fn files(root: &Path, seen: &mut BTreeSet<(u64, u64)>) -> Result<Vec<(PathBuf, String)>> {
    let mut found = files_under(root, BrokenLinks::Skip)?;
    found.sort_by_cached_key(|(_, file)| file.is_symlink());
    let mut files = Vec::new();
    for (_, file) in found {
        let metadata = fs_err::metadata(&file)?;
        let name = file.strip_prefix(root.parent().unwrap_or(root))?;
        let name = name.to_string_lossy().into_owned();
        if seen.insert((metadata.dev(), metadata.ino())) {
            files.push((file, name));
        }
    }
    files.sort();
    Ok(files)
}

/// One entry of the table: a file, or the files of a folder that are named for their targets.
#[derive(Default)]
struct Group<'a> {
    files: Vec<&'a Surveyed>,
    targets: BTreeMap<&'a str, Share>,
}

impl Report {
    fn groups(&self) -> BTreeMap<&str, Group<'_>> {
        let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
        for file in &self.files {
            let key = match (file.survey.form, file.path.rfind('/')) {
                (Form::Named, Some(slash)) => &file.path[..=slash],
                _ => &file.path,
            };
            let group = groups.entry(key).or_default();
            group.files.push(file);
            for (target, share) in &file.survey.targets {
                let sum = group.targets.entry(target).or_default();
                sum.bytes = sum.bytes.saturating_add(share.bytes);
                sum.kept |= share.kept;
            }
        }
        groups
    }

    fn table(&self) -> String {
        let is_choosing = !self.gfx.is_empty();
        let mut lines = Vec::new();
        for (key, group) in self.groups() {
            let sum = |part: fn(&Survey) -> u64| {
                size(group.files.iter().map(|file| part(&file.survey)).sum())
            };
            let mut heading = match group.files[..] {
                [file] => format!("{}: {}", file.path, sum(|file| file.size)),
                _ => format!(
                    "{key}: {} in {} kernel files",
                    sum(|file| file.size),
                    group.files.len()
                ),
            };
            if is_choosing {
                heading += &format!(", of which {} would go", sum(|file| file.saved));
            }
            if group.files[0].survey.compressed {
                heading += " (the sizes below are before compression)";
            }
            lines.push(report::on_one_line(&heading));
            // Sorting by length first puts gfx90a before gfx1030.
            let mut targets = Vec::from_iter(&group.targets);
            targets.sort_by_key(|(target, _)| target.len());
            for (target, share) in targets {
                let mark = if is_choosing && share.kept {
                    "  kept"
                } else {
                    ""
                };
                lines.push(format!("  {target:<16}{:>11}{mark}", size(share.bytes)));
            }
            lines.push(String::new());
        }
        let (total, saved) = (size(self.size), size(self.saved));
        lines.push(match (self.files.len(), is_choosing) {
            (0, _) => "No file holds GPU code.".to_owned(),
            (_, true) => format!(
                "--gfx {} would save {saved} of {total}.",
                Vec::from_iter(self.gfx.iter().map(|gpu| gpu.name())).join(" ")
            ),
            (_, false) => {
                format!("{total} in all. Add --gfx TARGET to see what choosing a GPU would save.")
            }
        });
        lines.join("\n") + "\n"
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut paths = args.paths.into_iter();
    let (first, gfx) = args.gpus.path_and_gpus(paths.next())?;
    let (mut seen, mut surveyed) = (BTreeSet::new(), Vec::new());
    for root in [first].into_iter().chain(paths) {
        for (file, name) in files(&root, &mut seen)? {
            let path = file.display().to_string();
            let survey =
                gpu::survey(&file, &name, &gfx).with_context(|| format!("cannot read {path}"))?;
            if let Some(survey) = survey {
                (survey.warnings.iter())
                    .for_each(|warning| report::warn(format!("{path} {warning}")));
                surveyed.push(Surveyed { path, survey });
            }
        }
    }
    let found = Report {
        gfx,
        size: surveyed.iter().map(|file| file.survey.size).sum(),
        saved: surveyed.iter().map(|file| file.survey.saved).sum(),
        files: surveyed,
    };
    if args.json {
        report::output(serde_json::to_string_pretty(&found)? + "\n")?
    } else {
        report::output(found.table())?
    }
    Ok(ExitCode::SUCCESS)
}
