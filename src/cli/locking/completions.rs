//! `accel-repo completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, CommandFactory};

use crate::report;

const EXAMPLES: &str = "\
Examples:
  source <(accel-repo completions bash)
  accel-repo completions fish > ~/.config/fish/completions/accel-repo.fish";

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // The generators would offer hidden commands too.
    let all = crate::cli::Cli::command();
    let visible = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    let mut command = Command::new("accel-repo")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(visible.cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "accel-repo", &mut script);
    // The bash generator spells a name with a hyphen in two ways, and then completes no flag.
    let script = String::from_utf8(script)?.replace("accel__subcmd__repo", "accel__repo");
    report::output(script)?;
    Ok(ExitCode::SUCCESS)
}
