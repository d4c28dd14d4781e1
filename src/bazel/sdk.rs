//! The repository that holds a hub's SDK folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::build_file::{BuildFile, Target, Value};
use super::listing::Listing;
use super::{Reply, unpack};
use crate::folder::Recipe;
use crate::hip::sources::DOWNLOADS;
use crate::model::{Artifact, Lock};
use crate::sdk;

const FOLDER: &str = "sdk";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    lock: PathBuf,
    arch: String,
    /// The label of the file that defines the rule `sdk_folder`. Without it, the reply only lists the downloads.
    bzl: Option<String>,
}

fn download_path(artifact: &Artifact) -> String {
    format!("{DOWNLOADS}/{}", artifact.name)
}

pub fn answer(request: Request) -> Result<Reply> {
    let lock = Lock::require(&request.lock)?;
    let rules = sdk::rules_of(&lock);
    let recipe = Recipe::new(&lock, &request.arch, &rules).context("cannot make the SDK folder")?;
    let mut reply = Reply::default();
    let Some(bzl) = &request.bzl else {
        let download = |it: &Artifact| json!({"urls": it.urls, "sha256": it.sha256, "path": download_path(it)});
        reply.result = recipe.artifacts().map(download).collect();
        return Ok(reply);
    };
    let archives = Vec::from_iter(recipe.artifacts().map(|it| download_path(it).into()));
    reply.warnings = recipe.write(Path::new(FOLDER), &archives)?;
    fs_err::remove_dir_all(DOWNLOADS)?;
    reply
        .warnings
        .extend(unpack::make_loadable("the SDK folder")?);
    let target = Target::loaded(bzl, "sdk_folder", "folder")
        .attr("path", FOLDER)
        .attr("srcs", Value::list(Listing::of_repository()?.files));
    BuildFile::from_iter([target]).write(Path::new("."))?;
    Ok(reply)
}
