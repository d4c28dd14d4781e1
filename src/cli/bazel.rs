//! `accel-repo bazel`: the private protocol between the Starlark rules and this binary.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::bazel::{self, Reply, extend};
use crate::hip;
use crate::report::{self, with_hint};
use crate::text;

/// Must equal `_PROTOCOL` in `bazel/private/run.bzl`.
const PROTOCOL: u64 = 1;

/// Answers one JSON request from a rule.
#[derive(clap::Args)]
pub struct Args {
    /// A file holding `{"protocol": N, "request": {KIND: {...}}}`
    request: PathBuf,
    /// The program that the request runs, if it runs one, and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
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
    Unpack(bazel::unpack::Request),
    Targets(bazel::package::Request),
    Hub(bazel::hub::Request),
    Wheels(bazel::wheels::Request),
    HipCompiler(bazel::hip_compiler::Request),
    Sdk(bazel::sdk::Request),
    // From actions, which write `out`.
    HipHost(hip::host::Request),
    HipCompile(hip::compile::Request),
    HipCombine(hip::combine::Request),
    HipLink(hip::link::Request),
    HipMixture(hip::mixture::Request),
    HipCommands(hip::database::Describe),
    InstallWheel(bazel::wheels::install::Request),
    CopyIdentical(extend::CopyIdentical),
    Extend(extend::Extend),
    PlaceData(bazel::native::PlaceData),
    NarrowLock(bazel::narrow_lock::Request),
    ByName(bazel::by_name::Request),
    Check(bazel::check::Request),
    Forward(bazel::forward::Request),
    Tar(crate::runtime::tar::Request),
    // From a launcher, which ends as the user's program does.
    Launch(crate::launch::Request),
    // From a hub's target of that name.
    CompileCommands(hip::database::Gather),
}

fn print(mut reply: Reply) -> Result<()> {
    // Bazel prints these as they are.
    (reply.warnings.iter_mut()).for_each(|warning| *warning = report::printable(warning));
    report::output(serde_json::to_string(&reply)?)
}

/// An action prints no reply, since Bazel would show it.
fn answer(request: Request, command: &[OsString]) -> Result<ExitCode> {
    match request {
        Request::Unpack(request) => print(bazel::unpack::answer(request)?),
        Request::Targets(request) => print(bazel::package::answer(request)?),
        Request::Hub(request) => print(bazel::hub::answer(request)?),
        Request::Wheels(request) => print(bazel::wheels::answer(request)?),
        Request::HipCompiler(request) => print(bazel::hip_compiler::answer(request)?),
        Request::Sdk(request) => print(bazel::sdk::answer(request)?),
        Request::HipHost(request) => hip::host::probe(request, command),
        Request::HipCompile(request) => hip::compile::compile(request, command),
        Request::HipCombine(request) => hip::combine::combine(request, command),
        Request::HipLink(request) => hip::link::link(request, command),
        Request::HipMixture(request) => hip::mixture::check(request),
        Request::HipCommands(request) => hip::database::describe(request, command),
        Request::CompileCommands(request) => hip::database::gather(request, command),
        Request::InstallWheel(request) => bazel::wheels::install::run(request),
        Request::CopyIdentical(request) => extend::copy_identical(request),
        Request::Extend(request) => extend::extend(request),
        Request::PlaceData(request) => bazel::native::place_data(request),
        Request::NarrowLock(request) => bazel::narrow_lock::run(request),
        Request::ByName(request) => bazel::by_name::run(request),
        Request::Check(request) => bazel::check::run(request),
        Request::Forward(request) => bazel::forward::run(request),
        Request::Tar(request) => crate::runtime::tar::run(request),
        Request::Launch(request) => return crate::launch::run(request, command),
    }
    .map(|()| ExitCode::SUCCESS)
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
    let request = serde_json::from_value(envelope.request).with_context(context)?;
    answer(request, &args.command)
}
