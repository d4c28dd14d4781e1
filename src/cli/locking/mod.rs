//! The commands that need `crate::lock`.

use std::process::ExitCode;

mod add;
mod completions;
mod diff;
mod import;
mod init;
mod lock;
mod mirror;
mod sbom;
mod sdk;
mod why;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Import(import::Args),
    Add(add::AddArgs),
    Remove(add::RemoveArgs),
    Lock(lock::Args),
    Why(why::Args),
    Diff(diff::Args),
    Mirror(mirror::Args),
    Sbom(sbom::Args),
    Sdk(sdk::Args),
    #[command(display_order = 100)]
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(args) => init::run(args),
            Self::Import(args) => import::run(args),
            Self::Add(args) => add::add(args),
            Self::Remove(args) => add::remove(args),
            Self::Lock(args) => lock::run(args),
            Self::Why(args) => why::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Mirror(args) => mirror::run(args),
            Self::Sbom(args) => sbom::run(args),
            Self::Sdk(args) => sdk::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
