//! What the SDKs share in reading their embedded tables, and their tables in a manifest.

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::dotted::Dotted;
use crate::report::with_hint;

/// The `[release]` section of a vendor's table.
pub fn facts<T: DeserializeOwned>(table: &str) -> T {
    #[derive(Deserialize)]
    struct Table<T> {
        release: T,
    }
    let table: Table<T> = toml::from_str(table).expect("the embedded tables are valid");
    table.release
}

/// The numbers of a release as people write it: `7.2`, `v7.2.2` or `rocm-7.2.2`.
pub fn number(text: &str, vendor: &str, example: &str) -> Result<Vec<u32>> {
    let lower = text.trim().to_lowercase();
    let digits = lower
        .trim_start_matches(vendor)
        .trim_start_matches(['-', ' ', 'v']);
    Dotted::parse(digits)
        .map(|version| version.0)
        .filter(|numbers| matches!(numbers.len(), 2 | 3))
        .ok_or_else(|| {
            with_hint(
                format!("`{text}` is not a release number"),
                format!("write two or three numbers, such as \"{example}\""),
            )
        })
}

/// Refuses keys that mean nothing without a release.
pub fn forbid(keys: &[(&str, &Option<String>)]) -> Result<()> {
    match keys.iter().find(|(_, value)| value.is_some()) {
        Some((key, _)) => Err(with_hint(
            format!("`{key}` has no effect without `release`"),
            format!("add `release`, or remove `{key}` to use only the listed sources"),
        )),
        None => Ok(()),
    }
}
