//! Gives a manifest one spelling, so that only a change of meaning makes a lock stale.

use anyhow::{Context, Result, bail, ensure};

use super::{AptSource, DEFAULT_PRIORITY, Manifest, SDK_TABLES, names, wheels};
use crate::apt::Dependency;
use crate::model::Arch;
use crate::net::Url;
use crate::report::with_hint;

pub fn manifest(manifest: &mut Manifest) -> Result<()> {
    // Old locks: a lock's copy of the manifest is not held to this, so one with a wrong ceiling stays readable.
    manifest.runtime.glibc_ceiling()?;
    manifest.runtime.glibcxx_ceiling()?;
    sorted_set(&mut manifest.packages, relation).context("in `packages`")?;
    sorted_set(&mut manifest.exclude, |name| Ok(name.into())).context("in `exclude`")?;
    sorted_set(&mut manifest.arches, Arch::normalise).context("in `arches`")?;
    if manifest.arches.is_empty() {
        manifest.arches.push("amd64".into());
    }
    let sdks: Vec<_> = manifest.split().1.into_iter().flatten().collect();
    if let [first, second, ..] = sdks[..] {
        return Err(with_hint(
            format!("it has both [{}] and [{}]", first.name(), second.name()),
            "give each vendor its own manifest and lock",
        ));
    }
    let has_release = manifest.has_release();
    for (index, table) in manifest.sources.iter_mut().enumerate() {
        source(table, has_release)
            .with_context(|| format!("in [[source]] number {}", index + 1))?;
    }
    for (name, package) in &mut manifest.package {
        if let Some(prefix) = &mut package.strip_prefix {
            *prefix = names::prefix(prefix).with_context(|| format!("in [package.{name}]"))?;
        }
    }
    for rule in &mut manifest.runtime.dlopen {
        rule.normalise()
            .with_context(|| format!("in [[runtime.dlopen]] by `{}`", rule.by))?;
    }
    for rule in &mut manifest.runtime.data {
        rule.normalise()
            .with_context(|| format!("in [[runtime.data]] to `{}`", rule.to))?;
    }
    wheels::normalise(manifest)
}

/// Normalises a list whose order and repeats mean nothing.
fn sorted_set(items: &mut Vec<String>, each: impl Fn(&str) -> Result<String>) -> Result<()> {
    for item in items.iter_mut() {
        *item = each(item.trim())?;
    }
    items.sort();
    items.dedup();
    Ok(())
}

/// Spaces a relation as Debian does: `a (>= 1) [amd64] | b`.
fn relation(text: &str) -> Result<String> {
    let mut dependency: Dependency = text.parse()?;
    for relation in &mut dependency.alternatives {
        sorted_set(&mut relation.arches, |arch| match arch.strip_prefix('!') {
            Some(arch) => Ok(format!("!{}", Arch::normalise(arch)?)),
            None => Arch::normalise(arch),
        })?;
    }
    Ok(dependency.to_string())
}

fn source(source: &mut AptSource, has_release: bool) -> Result<()> {
    for url in &mut source.urls {
        *url = base_url(url.trim())?;
    }
    source.urls.dedup();
    source.suite = match source.suite.trim() {
        "." | "/" => "./".into(),
        suite => suite.into(),
    };
    if source.suite.contains(char::is_whitespace) {
        return Err(with_hint(
            format!("the suite `{}` has a space in it", source.suite),
            "give the suite alone, and the rest under `components`",
        ));
    }
    let words = source
        .components
        .iter()
        .flat_map(|line| line.split_whitespace());
    source.components = words.map(String::from).collect();
    sorted_set(&mut source.components, |component| Ok(component.into()))?;
    sorted_set(&mut source.fingerprints, fingerprint)?;
    if let Some(keyring) = &mut source.keyring {
        *keyring = keyring.trim().trim_start_matches("./").into();
        if keyring.contains("://") {
            Url::parse_setting(keyring)?;
        }
    }
    if let Some(prefix) = &mut source.strip_prefix {
        *prefix = names::prefix(prefix)?;
    }
    if source.trusted && (source.keyring.is_some() || !source.fingerprints.is_empty()) {
        return Err(with_hint(
            "it names keys, but `trusted = true` turns signature checks off",
            "remove `trusted`",
        ));
    }
    if source.overrides.is_none() {
        return standalone_source(source);
    }
    ensure!(has_release, "`overrides` needs a `release` in {SDK_TABLES}");
    Ok(())
}

/// Checks a source that stands alone, and drops the values that only restate a default.
fn standalone_source(source: &mut AptSource) -> Result<()> {
    ensure!(!source.urls.is_empty(), "it has no `urls`");
    if source.suite.is_empty() {
        return Err(with_hint(
            "it has no `suite`",
            "give one such as \"jammy\", or \"./\" for a flat repository",
        ));
    }
    match (source.suite.ends_with('/'), source.components.is_empty()) {
        (false, true) => source.components.push("main".into()),
        (true, false) => bail!(
            "the suite `{}` ends in a slash, so it is flat and takes no `components`",
            source.suite
        ),
        _ => {}
    }
    if !source.trusted && source.keyring.is_none() {
        return Err(with_hint(
            format!("nothing says who signs {}", source.urls[0]),
            "set `keyring` to the path or URL of its public key, or `trusted = true` if it is unsigned",
        ));
    }
    source
        .priority
        .take_if(|priority| *priority == DEFAULT_PRIORITY);
    source.check_valid_until.take_if(|is_checked| *is_checked);
    source.strip_prefix.take_if(|prefix| prefix.is_empty());
    Ok(())
}

fn base_url(url: &str) -> Result<String> {
    if names::is_path(url) {
        return Ok(url.trim_end_matches('/').into());
    }
    let url = match url.split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.to_lowercase()),
        None => url.into(),
    };
    Url::parse_base(&url)?;
    Ok(url.trim_end_matches('/').into())
}

fn fingerprint(text: &str) -> Result<String> {
    let digits: String = text.trim_start_matches("0x").split_whitespace().collect();
    if !matches!(digits.len(), 40 | 64) || !digits.bytes().all(|c| c.is_ascii_hexdigit()) {
        return Err(with_hint(
            format!("`{text}` is not a whole key fingerprint"),
            "`gpg --show-keys KEYRING` prints it: 40 hexadecimal digits",
        ));
    }
    Ok(digits.to_uppercase())
}
