//! `accel-repo wheels`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::parsed;
use crate::net::{self, Client};
use crate::report;
use crate::sdk::built_for_rocm;
use crate::sdk::jax::{self, Fallback, Found, Jaxlib, Origin, PairFinder, Query};
use crate::wheel::built_for::BuiltFor;
use crate::wheel::github::{self, Answers, Repository};
use crate::wheel::offer::{Downloads, Offer};
use crate::wheel::tags::{Platform, Python};

const EXAMPLES: &str = "\
Examples:
  accel-repo wheels --jaxlib 0.9.1 --python 3.12
  accel-repo wheels --jaxlib 0.9.0 --python 3.13-ft --rocm 7.2 --fallback minor --json

GITHUB_TOKEN raises GitHub's rate limit and opens private repositories.";

/// Show which JAX plugin and PJRT wheels rocm_wheels_repository would take
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The version of jaxlib to match
    #[arg(long, value_name = "VERSION", value_parser = parsed::<Jaxlib>)]
    jaxlib: Jaxlib,
    /// The Python version, such as 3.12, 3.12.4 or 3.13-ft
    #[arg(long, value_name = "VERSION", value_parser = parsed::<Python>)]
    python: Python,
    /// The ROCm version, or its first parts [default: the highest that has a pair]
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| built_for_rocm(text).map_err(|error| report::explain(&error)))]
    rocm: Option<BuiltFor>,
    /// Take this release and no other
    #[arg(long)]
    tag: Option<String>,
    /// How far to go when jaxlib's own release has no pair
    #[arg(long, value_enum, default_value = "newest")]
    fallback: Fallback,
    /// The platform tag that the wheels must run on
    #[arg(long, value_name = "TAG", default_value = Platform::DEFAULT, value_parser = parsed::<Platform>)]
    platform: Platform,
    /// Look in this folder first
    #[arg(long, value_name = "DIR")]
    dist: Option<PathBuf>,
    /// The repository whose releases hold the wheels
    #[arg(long, value_name = "OWNER/REPO", default_value = jax::DEFAULT_REPOSITORY)]
    github: String,
    /// GitHub's API; https://HOST/api/v3 on an Enterprise server
    #[arg(long, value_name = "URL", default_value = github::DEFAULT_API_URL)]
    api_url: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    net: net::Options,
}

fn to_json(offer: &Offer) -> serde_json::Value {
    let Offer { wheel, asset, .. } = offer;
    let mut entry =
        json!({"filename": wheel.filename, "url": asset.urls[0], "sha256": asset.sha256});
    if let Some(member) = &offer.member {
        entry["member"] = json!(member);
    }
    entry
}

fn to_text(found: &Found, github: &Repository) -> String {
    let mut text = format!("From {}:\n", found.place);
    for (role, offer) in found.pair.by_role() {
        text += &format!("  {role:<6}  {}\n", offer.label());
    }
    let pins = jax::pins::render(&found.pair, github);
    if let Some(pins) = pins.filter(|_| found.origin == Origin::Release) {
        text += &format!("\nTo pin them, give rocm_wheels_repository:\n{pins}\n");
    }
    text
}

pub fn run(args: Args) -> Result<ExitCode> {
    let client = Client::new(&args.net)?;
    let github = Repository::new(&args.github, &args.api_url)?;
    let mut downloads = Downloads::new(&client, Some(&github));
    if let Some(dist) = args.dist.as_ref().filter(|dist| !dist.is_dir()) {
        report::warn(format_args!("{} is not a folder", dist.display()));
    }

    let mut search = PairFinder {
        query: &Query {
            jaxlib: args.jaxlib,
            python: args.python,
            rocm: args.rocm.map_or_else(|| built_for_rocm(""), Ok)?,
            platform: args.platform,
            tag: args.tag.filter(|tag| !tag.is_empty()),
            fallback: args.fallback,
        },
        client: &client,
        github: &github,
        answers: &mut Answers::default(),
        open: &mut |zip| Ok(downloads.get(zip)?.path.clone()),
        warnings: Vec::new(),
    };
    let found = search.run(args.dist.as_deref(), &[]);
    search.warnings.iter().for_each(report::warn);
    let mut found = found?;
    for offer in [&mut found.pair.plugin, &mut found.pair.pjrt] {
        let on_disk = found.origin == Origin::Dist || offer.member.is_some();
        if on_disk {
            offer.asset.sha256 = Some(downloads.sha256(&offer.asset)?);
        }
    }

    if args.json {
        report::note(format_args!("From {}", found.place));
        let pair =
            json!({"plugin": to_json(&found.pair.plugin), "pjrt": to_json(&found.pair.pjrt)});
        report::output(format_args!("{pair:#}\n"))?;
    } else {
        report::output(to_text(&found, &github))?;
    }
    Ok(ExitCode::SUCCESS)
}
