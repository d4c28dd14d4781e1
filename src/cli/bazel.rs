//! `accel-repo bazel`: the private protocol between the Starlark rules and this binary.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::bundle::extend;
use crate::repo::{self, Reply};
use crate::report::{self, with_hint};
use crate::text;

/// Must equal `PROTOCOL` in `bazel/private/run.bzl`.
const PROTOCOL: u64 = 1;

/// Answers one JSON request from a rule.
#[derive(clap::Args)]
pub struct Args {
    /// A file holding `{"protocol": N, "request": {KIND: {...}}}`
    request: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    protocol: u64,
    request: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    // From repository rules, which read a reply.
    Unpack(repo::unpack::Request),
    Targets(repo::package::Request),
    Hub(repo::hub::Request),
    Wheels(repo::wheels::Request),
    InstallWheel(repo::wheels::install::Request),
    // From actions, which write `out`.
    Agree(extend::Agree),
    Extend(extend::Extend),
    Check(Check),
}

/// `accel-repo check` as a validation action, which must have an output.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    arguments: Vec<String>,
    out: PathBuf,
}

fn check(request: Check) -> Result<()> {
    let _ = request.arguments;
    Ok(std::fs::write(request.out, "")?)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let context = || {
        format!(
            "cannot understand the request in {}",
            args.request.display()
        )
    };
    let envelope: Envelope =
        serde_json::from_str(&text::read(&args.request)?).with_context(context)?;
    if envelope.protocol != PROTOCOL {
        return Err(with_hint(
            format!(
                "rules_accel speaks protocol {}, but this accel-repo {} speaks {PROTOCOL}",
                envelope.protocol,
                env!("CARGO_PKG_VERSION")
            ),
            "point ACCEL_REPO_TOOL or accel_tool at the binary of your rules_accel version",
        ));
    }
    let reply: Reply = match serde_json::from_value(envelope.request).with_context(context)? {
        Request::Agree(request) => return extend::agree(request).map(|()| ExitCode::SUCCESS),
        Request::Extend(request) => return extend::extend(request).map(|()| ExitCode::SUCCESS),
        Request::Check(request) => return check(request).map(|()| ExitCode::SUCCESS),
        Request::Unpack(request) => repo::unpack::answer(request)?,
        Request::Targets(request) => repo::package::answer(request)?,
        Request::Hub(request) => repo::hub::answer(request)?,
        Request::Wheels(request) => repo::wheels::answer(request)?,
        // An action prints no reply, since Bazel would show it.
        Request::InstallWheel(request) => {
            return repo::wheels::install::run(request).map(|()| ExitCode::SUCCESS);
        }
    };
    report::output(serde_json::to_string(&reply)?)?;
    Ok(ExitCode::SUCCESS)
}
