//! The `pins` attribute of `rocm_wheels_repository`: URLs by the SHA-256 of what they serve.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Pair;
use crate::net::url;
use crate::report::with_hint;
use crate::wheel::github::Repository;
use crate::wheel::offer::Asset;

pub type Pins = BTreeMap<String, Vec<String>>;

/// The pinned files, each named by the first of its URLs that ends in a wheel or a zip.
pub fn read(pins: &Pins) -> Result<Vec<Asset>> {
    let asset = |(hash, urls): (&String, &Vec<String>)| {
        let mut names = urls.iter().map(|text| url::file_name(text));
        let name = names.find(|name| name.ends_with(".whl") || name.ends_with(".zip"));
        let problem = match (crate::text::sha256(hash), name) {
            (sha256 @ Some(_), Some(name)) => {
                let urls = urls.clone();
                return Ok(Asset { name, urls, sha256 });
            }
            (None, _) => "is not a SHA-256",
            (_, None) => "has no URL that ends in the name of a wheel or a zip",
        };
        Err(with_hint(
            format!("`{hash}` in `pins` {problem}"),
            "write each pin as `\"SHA256\": [\"https://…/NAME.whl\"]`",
        ))
    };
    pins.iter().map(asset).collect()
}

/// The attribute that pins a pair, ready to paste. `None` while a hash is unknown.
pub fn render(pair: &Pair, github: &Repository) -> Option<String> {
    let mut pins = Pins::new();
    for (_, wheel) in pair.by_role() {
        let asset = &wheel.asset;
        let mut urls = vec![asset.urls[0].clone(), github.url_of(asset).to_owned()];
        urls.dedup();
        pins.insert(asset.sha256.clone()?, urls);
    }
    let dict = serde_starlark::to_string(&pins).ok()?;
    let lines = format!("pins = {},", dict.trim_end());
    Some(format!("    {}", lines.replace('\n', "\n    ")))
}
