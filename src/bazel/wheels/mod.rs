//! Repositories that hold wheels, and the actions that install them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Reply;
use crate::archive::{self, Options};
use crate::bazel::build_file::{BuildFile, Target};
use crate::net::{self, Client};
use crate::wheel::github::Repository;

use crate::wheel::name::WheelName;
use crate::wheel::offer::{Asset, Downloads};

mod hub;
pub mod install;
mod link;
mod pair;

pub use hub::{hub_names, hub_packages};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// One round of `rocm_wheels_repository`.
    Pair(Box<pair::Request>),
    /// A URL from which Bazel can download a private asset.
    Locate {
        github: String,
        api_url: String,
        asset: Asset,
    },
    /// The repository of one locked wheel, whose file or zip is at `download`.
    Locked {
        download: String,
        member: Option<String>,
        filename: String,
    },
}

pub fn answer(request: Request) -> Result<Reply> {
    match request {
        Request::Pair(request) => pair::answer(*request),
        Request::Locate {
            github,
            api_url,
            asset,
        } => Ok(Reply {
            result: locate(&Repository::new(&github, &api_url)?, &asset)?.into(),
            ..Reply::default()
        }),
        Request::Locked {
            download,
            member,
            filename,
        } => {
            let wheel: WheelName = filename.parse()?;
            place(Path::new(&download), member.as_deref(), &wheel.filename)?;
            let mut build = BuildFile::default();
            build.push(Target::exports_files(vec![wheel.filename]));
            build.write(Path::new("."))?;
            Ok(Reply::default())
        }
    }
}

fn locate(github: &Repository, asset: &Asset) -> Result<String> {
    let client = Client::new(&net::Options::default())?;
    match github.signed_url(&client, asset)? {
        Some(url) => Ok(url),
        // The API serves the bytes itself, so only we can fetch them.
        None => Ok(net::url::of_path(
            &Downloads::new(&client, Some(github)).get(asset)?.path,
        )),
    }
}

/// Moves a downloaded wheel to `name`, or takes it out of the zip that was downloaded.
fn place(download: &Path, member: Option<&str>, name: &str) -> Result<()> {
    let Some(member) = member else {
        return Ok(fs_err::rename(download, name)?);
    };
    take_one(member, Path::new(name), |folder, options| {
        archive::unpack(download, folder, options)
    })
}

/// Writes to `out` the one file that `unpack` would put at `path`.
fn take_one(
    path: &str,
    out: &Path,
    unpack: impl FnOnce(&Path, &Options) -> Result<archive::Unpacked>,
) -> Result<()> {
    let context = || format!("cannot write {}", out.display());
    let beside = std::path::absolute(out)?.with_file_name("");
    let folder = tempfile::tempdir_in(beside).with_context(context)?;
    let options = Options {
        keep: Some(&|name| name == path),
        ..Options::default()
    };
    let unpacked = unpack(folder.path(), &options)?;
    let found = unpacked.members.iter().any(|member| member.path == path);
    ensure!(found, "there is no file `{path}` in it");
    std::fs::rename(folder.path().join(path), out).with_context(context)
}
