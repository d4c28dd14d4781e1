//! `rocm_wheels_repository`.
//!
//! Only Bazel downloads, so the rule asks in rounds. Each round searches from the start, with the
//! API's earlier answers and the files fetched so far, and ends by naming more files or by filling
//! the repository.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bazel::Reply;
use crate::bazel::build_file::{BuildFile, Target, Value};
use crate::net::{self, Client, Url};
use crate::sdk::jax::pins::{self, Pins};
use crate::sdk::jax::{Fallback, Found, Origin, PairFinder, Query};
use crate::wheel::github::{Answers, DEFAULT_API_URL, Repository};
use crate::wheel::offer::{Asset, Downloads};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    jaxlib_version: String,
    python_version: String,
    /// `HERMETIC_PYTHON_VERSION`, which wins unless it is blank.
    hermetic_python_version: String,
    rocm_version: String,
    platform: String,
    tag: String,
    fallback: Fallback,
    github_owner: String,
    github_repo: String,
    github_api_url: String,
    pins: Pins,
    py_import_bzl: String,
    /// A label, or empty.
    runtime: String,
    dist: PathBuf,
    answers: Answers,
    /// By first URL.
    fetched: BTreeMap<String, Fetched>,
}

#[derive(Deserialize)]
struct Fetched {
    path: PathBuf,
    sha256: String,
}

/// A download for Bazel to make.
#[derive(Serialize)]
struct Fetch {
    name: String,
    urls: Vec<String>,
    /// Empty when it is unknown.
    sha256: String,
}

/// Ends a search that must look inside a zip which has yet to be fetched.
#[derive(Debug)]
struct NotFetched(Asset);

impl fmt::Display for NotFetched {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} has not been fetched", self.0.name)
    }
}

impl std::error::Error for NotFetched {}

impl Request {
    fn query(&self) -> Result<Query> {
        let python = match self.hermetic_python_version.trim() {
            "" => self
                .python_version
                .parse()
                .context("`python_version` is wrong"),
            text => text.parse().context("HERMETIC_PYTHON_VERSION is wrong"),
        };
        Ok(Query {
            jaxlib: self
                .jaxlib_version
                .parse()
                .context("`jaxlib_version` is wrong")?,
            python: python?,
            rocm: crate::sdk::built_for_rocm(&self.rocm_version)
                .context("`rocm_version` is wrong")?,
            platform: self.platform.parse().context("`platform` is wrong")?,
            tag: Some(self.tag.trim().to_owned()).filter(|tag| !tag.is_empty()),
            fallback: self.fallback,
        })
    }

    fn fetched(&self, asset: &Asset) -> Option<&Fetched> {
        self.fetched.get(&asset.urls[0])
    }

    fn fetch(&self, asset: &Asset, client: &Client, github: &Repository) -> Result<Fetch> {
        // Some downloads cannot do without a hash, so we compute one. Bazel takes plain HTTP only
        // with a hash, and ours is worth as much as one that a plain API states. An Enterprise
        // server that wants a token answers a public URL with its login page.
        let api = self.github_api_url.trim_end_matches('/');
        let needs_hash = Url::parse(api)?.scheme == "http" && asset.urls[0].starts_with("http:")
            || api != DEFAULT_API_URL && github.sends_token_to(api);
        let sha256 = if needs_hash {
            Downloads::new(client, Some(github)).sha256(asset)?
        } else {
            asset.sha256.clone().unwrap_or_default()
        };
        Ok(Fetch {
            name: asset.name.clone(),
            urls: asset.urls.clone(),
            sha256,
        })
    }

    /// Fills the repository, once everything is fetched.
    fn finish(&self, mut found: Found, github: &Repository, reply: &mut Reply) -> Result<()> {
        let mut links = BTreeMap::new();
        let mut unverified = false;
        for (role, offer) in [
            ("plugin", &mut found.pair.plugin),
            ("pjrt", &mut found.pair.pjrt),
        ] {
            let name = format!("{role}.whl");
            let Some(file) = self.fetched(&offer.asset) else {
                let path = self.dist.join(&offer.asset.name);
                reply.watch.push(path.clone());
                links.insert(name, path);
                continue;
            };
            super::place(&file.path, offer.member.as_deref(), &name)?;
            unverified |= offer.asset.sha256.replace(file.sha256.clone()).is_none();
        }
        if let Some(pins) = pins::render(&found.pair, github).filter(|_| unverified) {
            reply.warnings.push(format!(
                "{} has no digest to check the download against. To pin what was fetched, add:\n{pins}",
                found.place
            ));
        }
        self.build_file().write(Path::new("."))?;
        let [plugin, pjrt] = found.pair.by_role().map(|(_, offer)| offer.label());
        reply.result = json!({
            "took": format!("took {plugin} and {pjrt} from {}", found.place),
            "links": links,
            "pinned": found.origin == Origin::Pins,
        });
        Ok(())
    }

    fn build_file(&self) -> BuildFile {
        let import = |role: &str| {
            Target::loaded(
                &self.py_import_bzl,
                "py_import",
                &format!("rocm_{role}_py_import"),
            )
            .attr("runtime", self.runtime.as_str())
            .attr("wheel", format!("{role}.whl"))
        };
        let mut build = BuildFile::default();
        build.push(Target::exports_files(vec![
            "pjrt.whl".into(),
            "plugin.whl".into(),
        ]));
        build.push(import("pjrt"));
        build.push(import("plugin").attr("deps", Value::list([":rocm_pjrt_py_import"])));
        build
    }
}

pub fn answer(mut request: Request) -> Result<Reply> {
    let mut answers = std::mem::take(&mut request.answers);
    let client = Client::new(&net::Options::default())?;
    let name = format!("{}/{}", request.github_owner, request.github_repo);
    let github = Repository::new(&name, &request.github_api_url)?;
    let mut search = PairFinder {
        query: &request.query()?,
        client: &client,
        github: &github,
        answers: &mut answers,
        open: &mut |zip| match request.fetched(zip) {
            Some(file) => Ok(file.path.clone()),
            None => Err(NotFetched(zip.clone()).into()),
        },
        warnings: Vec::new(),
    };
    let found = search.run(Some(&request.dist), &pins::read(&request.pins)?);
    let mut reply = Reply {
        warnings: search.warnings,
        ..Reply::default()
    };
    let missing = match found {
        Err(error) => vec![error.downcast::<NotFetched>()?.0],
        Ok(found) => {
            let assets = found.pair.by_role().map(|(_, offer)| offer.asset.clone());
            let mut assets = Vec::from(assets);
            assets.retain(|asset| found.origin != Origin::Dist && request.fetched(asset).is_none());
            if assets.is_empty() {
                request.finish(found, &github, &mut reply)?;
                return Ok(reply);
            }
            assets
        }
    };
    let fetches = missing
        .iter()
        .map(|asset| request.fetch(asset, &client, &github));
    let fetches: Vec<Fetch> = fetches.collect::<Result<_>>()?;
    Ok(Reply {
        result: json!({"fetch": fetches, "answers": answers}),
        ..Reply::default()
    })
}
