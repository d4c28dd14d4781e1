//! `accel-repo mirror`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::lock::progress::Bar;
use crate::model::Lock;
use crate::net::{self, Client, Download};
use crate::{report, text};

const EXAMPLES: &str = "\
Examples:
  accel-repo mirror /srv/accel >> .bazelrc              Copy the files and make Bazel use them
  accel-repo mirror /srv/accel --lock neuron.lock.json  Add another lock's files";

/// Copy every file that a lock names into a folder from which Bazel can build offline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The folder to fill; what it already holds is kept
    dir: PathBuf,
    /// The lock whose packages and wheels are copied
    #[arg(long, value_name = "FILE", default_value = "accel.lock.json")]
    lock: PathBuf,
    #[command(flatten)]
    network: net::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let downloads = files(&Lock::require(&args.lock)?);
    let dir = std::path::absolute(&args.dir)?;
    let (mut size, mut failed) = (0, 0);
    for result in Client::new(&args.network)?.mirror(&downloads, &Bar::new(&downloads), &dir)? {
        match result {
            Ok(bytes) => size += bytes,
            Err(error) => {
                report::error(&error);
                failed += 1;
            }
        }
    }
    let (all, size) = (downloads.len(), report::size(size));
    ensure!(
        failed == 0,
        "{} lacks {failed} of the lock's {all} files",
        dir.display()
    );
    report::note(format_args!(
        "Mirrored {} ({size}). This line in .bazelrc makes Bazel use the mirror:",
        text::count(all, "file")
    ));
    let dir = text::bazelrc_word(&dir.canonicalize()?.to_string_lossy());
    report::output(format_args!("common --repository_cache={dir}\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// One download for each hash, with every URL that the lock gives for it.
fn files(lock: &Lock) -> Vec<Download> {
    let mut files: BTreeMap<&String, Download> = BTreeMap::new();
    for artifact in &lock.artifacts {
        let file = files
            .entry(&artifact.sha256)
            .or_insert_with(|| artifact.download());
        for url in &artifact.urls {
            if !file.urls.contains(url) {
                file.urls.push(url.clone());
            }
        }
    }
    files.into_values().collect()
}
