//! All that `lock` warns of, and the mistakes in a manifest that only a scanned lock shows.

use anyhow::{Context, Result, ensure};

use crate::model::contents::stem;
use crate::model::{Artifact, Kind, Lock};
use crate::net::Client;
use crate::path::below;
use crate::report::{self, with_hint};
use crate::{archive, sdk};

mod runtime;
mod unmatched;

pub use unmatched::{warn_of_unknown_names, warn_of_unused_values};

/// Prints the warnings, and refuses a mistake that is new since the `old` lock. One that was locked
/// before is only warned of, since builds may have been living with it.
pub fn review(client: &Client, lock: &Lock, old: &Lock) -> Result<()> {
    let Some(manifest) = &lock.manifest else {
        return Ok(());
    };
    let rules = sdk::rules(&manifest.runtime);
    for artifact in lock.suppliers() {
        let was_locked = old
            .package(&artifact.name, &artifact.arch)
            .is_some_and(|old| {
                (&old.sha256, &old.strip_prefix) == (&artifact.sha256, &artifact.strip_prefix)
            });
        if artifact.kind == Kind::Archive && !was_locked {
            check_prefix(client, artifact).with_context(|| {
                format!(
                    "`strip_prefix` does not fit `{}` {}",
                    artifact.name, artifact.version
                )
            })?;
        }
    }
    if manifest.asks_for_simulator() && lock.is_scanned() {
        require_simulator(lock)?;
    }
    let was_listed = |entry| {
        old.manifest
            .as_ref()
            .is_some_and(|old| old.runtime.host.contains(entry))
    };
    for (entry, meant) in unmatched::unmatched_host_entries(lock, &rules) {
        if let Some(near) = meant.filter(|_| lock.is_scanned() && !was_listed(entry)) {
            return Err(crate::report::with_guess(
                format!(
                    "`host` under [runtime] has `{entry}`, which no locked package has or needs"
                ),
                crate::text::did_you_mean(near, [near]),
                format!(
                    "if your own files do need `{entry}`, also name it in a [[runtime.dlopen]] table"
                ),
            ));
        }
    }
    let mut warnings = runtime::warnings(lock, &rules);
    if lock.is_scanned() {
        warnings.extend(unmatched::unmatched_settings(lock, &rules));
    }
    warnings.iter().for_each(report::warn);
    Ok(())
}

fn require_simulator(lock: &Lock) -> Result<()> {
    let simulator = &sdk::device().simulator;
    let (package, library) = (&simulator.package, &simulator.library);
    let scanned = lock.suppliers().flat_map(|artifact| &artifact.contents);
    let mut libraries = scanned.flat_map(|contents| &contents.libraries);
    ensure!(
        libraries.any(|found| stem(&found.soname) == library),
        with_hint(
            format!(
                "`simulator = true`, but no source has `{package}`, and nothing locked has {library}"
            ),
            format!(
                "use {}, give the simulator as an [[archive]], or remove `simulator`",
                simulator.releases
            ),
        )
    );
    Ok(())
}

/// An archive's prefix is part of its pin, so a wrong one is refused here. A deb's is refused when it is fetched.
/// Reads the file itself only if the prefix leaves out everything that the scan found.
fn check_prefix(client: &Client, artifact: &Artifact) -> Result<()> {
    let (prefix, Some(contents)) = (&artifact.strip_prefix, &artifact.contents) else {
        return Ok(());
    };
    if prefix.is_empty()
        || contents.paths().next().is_none()
        || contents.paths().any(|path| below(prefix, path).is_some())
    {
        return Ok(());
    }
    let file = client
        .download(&artifact.download())?
        .context("its file no longer exists")?;
    archive::check_prefix(&file.path, prefix)
}
