//! TOML text to a [`Manifest`], with errors that give the line and the fix.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Manifest;
use crate::report::with_hint;
use crate::text;

pub fn parse(source: &str) -> Result<Manifest> {
    let mut table = DeTable::parse(source).map_err(|error| explain(source, &error))?;
    for (_, value) in table.get_mut().iter_mut() {
        keep_decimals_as_written(source, value);
    }
    Manifest::deserialize(Deserializer::from(table)).map_err(|error| explain(source, &error))
}

/// No key takes a fraction, so `7.10` is a version that lacks its quotes, and is not `7.1`.
fn keep_decimals_as_written<'a>(source: &'a str, value: &mut Spanned<DeValue<'a>>) {
    let span = value.span();
    match value.get_mut() {
        float @ DeValue::Float(_) => *float = DeValue::String(source[span].into()),
        DeValue::Array(items) => {
            for item in items.iter_mut() {
                keep_decimals_as_written(source, item);
            }
        }
        DeValue::Table(table) => {
            for (_, item) in table.iter_mut() {
                keep_decimals_as_written(source, item);
            }
        }
        _ => {}
    }
}

/// Names the line and its key but never quotes it whole, since a URL there may hold a password.
fn explain(source: &str, error: &toml::de::Error) -> anyhow::Error {
    let Some(before) = error.span().and_then(|span| source.get(..span.start)) else {
        return anyhow!("{}", error.message());
    };
    let number = before.matches('\n').count();
    let line = source.lines().nth(number).unwrap_or_default().trim();
    let (problem, hint) = diagnose(error.message(), line, source);
    let message = format!("line {}: {problem}", number + 1);
    match hint {
        Some(hint) => with_hint(message, hint),
        None => anyhow!(message),
    }
}

/// Serde and `toml` say what is wrong only in words, so this reads those.
fn diagnose(message: &str, line: &str, source: &str) -> (String, Option<String>) {
    if let Some(rest) = message.strip_prefix("unknown field ") {
        let mut names = rest.split('`').skip(1).step_by(2);
        let key = names.next().unwrap_or_default();
        if line.contains("package.") && key.starts_with(|c: char| c.is_ascii_digit()) {
            let hint = "quote a package name that has a dot: [package.\"libbz2-1.0\"]";
            return (format!("unknown key `{key}`"), Some(hint.into()));
        }
        return (format!("unknown key `{key}`"), suggest_key(key, names));
    }
    if source.lines().any(|line| line.starts_with("<<<<<<<")) {
        let hint = "resolve the conflict, then lock again";
        return ("it has merge-conflict markers".into(), Some(hint.into()));
    }
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let (key, value) = (key.trim(), value.trim());
    if message.starts_with("invalid type: string") && message.ends_with("a sequence") {
        let hint = format!("write it in brackets: {key} = [\"…\"]");
        return (format!("`{key}` takes a list"), Some(hint));
    }
    let is_bare = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    let bare = value.split('#').next().unwrap_or_default().trim();
    let hint = if message.starts_with("invalid type: map") && message.ends_with("a sequence") {
        Some(format!("this table can repeat, so write it as [{line}]"))
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("use straight quotes (\") in place of curly ones".into())
    } else if line.contains('\u{a0}') {
        Some("the line has a no-break space; replace it with a plain one".into())
    } else if message.contains("escape") {
        Some("write paths with forward slashes".into())
    } else if line.starts_with("version:") || line.starts_with("sources:") {
        Some("this looks like rules_distroless's YAML, which `accel-repo import` converts".into())
    } else if message.ends_with("expected i32") {
        Some("write a whole number, with no quotes".into())
    } else if message.ends_with("a boolean") || matches!(bare, "True" | "False" | "yes" | "no") {
        Some("write true or false, in lower case and with no quotes".into())
    } else if !bare.is_empty() && bare.chars().all(is_bare) && !message.contains("duplicate") {
        Some(format!("text needs quotes: {key} = \"{bare}\""))
    } else {
        None
    };
    // Serde quotes a misplaced string.
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if message.contains("://") => {
            (format!("`{key}` takes {expected}"), hint)
        }
        _ => (message.into(), hint),
    }
}

fn suggest_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let known: Vec<&str> = known.collect();
    if ["packages", "arches", "exclude"].contains(&key) && !known.contains(&"source") {
        return Some(format!("move `{key}` above the first [table]"));
    }
    let all = (!known.is_empty()).then(|| format!("the keys here are {}", text::quoted(&known)));
    text::did_you_mean(key, known).or(all)
}
