//! The action that writes the lock of a bundle that keeps only some of the manifest's GPUs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::gpu::Gfx;
use crate::model::Lock;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    lock: PathBuf,
    gfx: Vec<Gfx>,
    out: PathBuf,
}

/// The pins stay as they are.
pub fn run(request: Request) -> Result<()> {
    let mut lock = Lock::require(&request.lock)?;
    let table = (lock.manifest.as_mut()).and_then(|manifest| manifest.rocm.as_mut());
    let table = table.context("the manifest names no GPU")?;
    table.gfx.retain(|gpu| request.gfx.contains(gpu));
    lock.save_incomplete(&request.out)
}
