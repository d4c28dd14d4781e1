//! The YAML manifest of rules_distroless up to 0.8.

use anyhow::{Context, Result, bail, ensure};
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

use crate::limits;
use crate::model::manifest::{AptSource, Manifest};

pub fn read(text: &str) -> Result<Manifest> {
    check_size(text)?;
    let documents = YamlLoader::load_from_str(text).context("it is not valid YAML")?;
    let top = documents.first().unwrap_or(&Yaml::Null);
    let version = &top["version"];
    ensure!(
        version.as_i64() == Some(1) || version.as_str() == Some("1"),
        "it lacks `version: 1`, so it is not a rules_distroless manifest"
    );
    let sources = top["sources"]
        .as_vec()
        .context("it has no list of `sources`")?;
    let sources = (sources.iter().zip(1..))
        .map(|(entry, number)| source(entry).with_context(|| format!("in source number {number}")));
    Ok(Manifest {
        packages: strings(top, "packages")?,
        arches: strings(top, "archs")?,
        sources: sources.collect::<Result<_>>()?,
        ..Manifest::default()
    })
}

/// The loader recurses, and copies what an alias names, so a short file could exhaust it.
fn check_size(text: &str) -> Result<()> {
    let (deepest, most) = (limits::NESTING.get()?, limits::MEMBERS.get()?);
    let mut parser = Parser::new_from_str(text);
    let mut anchored = std::collections::HashMap::new();
    let mut open = Vec::new();
    let mut nodes = 0;
    loop {
        match parser.next_token().context("it is not valid YAML")?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, nodes))
            }
            Event::SequenceEnd | Event::MappingEnd => {
                anchored.extend(open.pop().map(|(anchor, from)| (anchor, nodes - from)))
            }
            Event::Alias(anchor) => nodes += anchored.get(&anchor).unwrap_or(&0),
            _ => {}
        }
        nodes += 1;
        if nodes > most {
            return Err(limits::MEMBERS.exceeded(most));
        }
        if open.len() as u64 > deepest {
            return Err(limits::NESTING.exceeded(deepest));
        }
    }
}

fn source(entry: &Yaml) -> Result<AptSource> {
    let channel = entry["channel"].as_str().context("it has no `channel`")?;
    let mut words = channel.split_whitespace().map(String::from);
    let key = if entry["urls"].is_badvalue() {
        "url"
    } else {
        "urls"
    };
    Ok(AptSource {
        urls: strings(entry, key)?,
        suite: words.next().unwrap_or_default(),
        components: words.collect(),
        ..AptSource::default()
    })
}

/// A list of strings, or one alone.
fn strings(parent: &Yaml, key: &str) -> Result<Vec<String>> {
    let items = match &parent[key] {
        Yaml::BadValue | Yaml::Null => bail!("it has no `{key}`"),
        Yaml::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    let texts: Option<_> = items
        .iter()
        .map(|item| Some(item.as_str()?.trim().to_string()))
        .collect();
    texts.with_context(|| format!("`{key}` must hold only text"))
}
