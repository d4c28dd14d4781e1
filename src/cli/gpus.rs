//! `--gfx`, which every command reads alike.

use std::path::PathBuf;

use anyhow::Result;

use crate::gpu::Gfx;
use crate::report::with_hint;

/// A command gives the flag its own help with `mut_arg("gfx", …)`.
#[derive(clap::Args)]
pub struct GpuArgs {
    #[arg(long, value_name = "TARGET", num_args = 1..)]
    gfx: Vec<String>,
}

impl GpuArgs {
    /// The GPUs, which may have commas, spaces or further flags between them.
    pub fn gpus(&self) -> Result<Vec<Gfx>> {
        let lists: Result<Vec<_>> = self.gfx.iter().map(|list| Gfx::parse_list(list)).collect();
        Ok(lists?.concat())
    }

    /// Takes out the words after the first that cannot be meant as GPUs, such as packages' names.
    pub fn take_other_words(&mut self) -> Vec<String> {
        let rest = 1.min(self.gfx.len())..;
        let is_other = |word: &mut String| !word.to_lowercase().starts_with("gfx");
        self.gfx.extract_if(rest, is_other).collect()
    }

    /// The flag takes every word that follows it, so a command's path may be among its values: the
    /// last that names no GPU, else the very last.
    pub fn path_and_gpus(mut self, path: Option<PathBuf>) -> Result<(PathBuf, Vec<Gfx>)> {
        let path = match path {
            Some(path) => path,
            None if self.gfx.len() < 2 => {
                let hint = "give its path before or after `--gfx TARGET`";
                return Err(with_hint("no file is named", hint));
            }
            None => {
                let other = (self.gfx.iter()).rposition(|word| Gfx::parse_list(word).is_err());
                self.gfx.remove(other.unwrap_or(self.gfx.len() - 1)).into()
            }
        };
        Ok((path, self.gpus()?))
    }
}
