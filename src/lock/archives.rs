//! What supplies a runtime besides debs: `[[archive]]` tables, and wheels that say so.

use anyhow::{Context, Result, ensure};

use super::Stage;
use crate::model::Role;
use crate::model::manifest::archives::ArchiveTable;
use crate::model::{Artifact, Kind, Lock};
use crate::net::Download;
use crate::net::url::file_name;
use crate::report::with_hint;

/// Adds the archives to a lock that has its debs and wheels, and makes roots of the supplying wheels.
pub fn add(stage: &Stage, lock: &mut Lock) -> Result<()> {
    for artifact in lock
        .artifacts
        .iter_mut()
        .filter(|artifact| artifact.wheel().is_some())
    {
        artifact.role = Role::root_if(stage.manifest.is_supplied_by(&artifact.name));
        if !artifact.is_root() {
            artifact.contents = None;
        } else if artifact.wheel().is_some_and(|file| file.member.is_some()) {
            return Err(with_hint(
                format!(
                    "the wheel `{}` is inside a zip of wheels, so it cannot supply the runtime",
                    artifact.name
                ),
                "take it from an `index`, or publish the wheel by itself",
            ));
        }
    }
    let mut archives = Vec::new();
    for (table, arch) in stage.manifest.archives_by_arch() {
        let message = format!("`{}` is both an archive and a package or wheel", table.name);
        ensure!(
            !lock.names().any(|name| name == table.name),
            with_hint(message, "rename the [[archive]]")
        );
        archives.push(
            pin(stage, table, arch)
                .with_context(|| format!("cannot lock the archive `{}`", table.name))?,
        );
    }
    lock.artifacts.append(&mut archives);
    Ok(())
}

fn pin(stage: &Stage, table: &ArchiveTable, arch: &str) -> Result<Artifact> {
    let old = stage.previous.lock.package(&table.name, arch);
    let kept = old.filter(|old| {
        old.urls == table.urls && !stage.previous.is_merged() && !stage.update.moves(&table.name)
    });
    let sha256 = match table.sha256.as_ref().or(kept.map(|old| &old.sha256)) {
        Some(sha256) => sha256.clone(),
        None => {
            let file = stage.client.download(&Download {
                urls: table.urls.clone(),
                ..Download::default()
            })?;
            file.ok_or_else(|| with_hint("no file is at its `urls`", "check them"))?
                .sha256
        }
    };
    Ok(Artifact {
        name: table.name.clone(),
        arch: arch.to_owned(),
        kind: Kind::Archive,
        version: version_in(&file_name(&table.urls[0])),
        urls: table.urls.clone(),
        sha256,
        role: Role::Root,
        ..Artifact::default()
    })
}

/// The first dotted number in a file's name, else `0`. It serves only to describe changes.
fn version_in(name: &str) -> String {
    let mut numbers = name
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|run| run.trim_matches('.'));
    numbers
        .find(|number| number.contains('.'))
        .unwrap_or("0")
        .to_owned()
}
