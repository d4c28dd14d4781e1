//! A package index's page for one project, as HTML (PEP 503) or JSON (PEP 691).

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use pep440_rs::VersionSpecifiers;
use serde::Deserialize;
use serde_json::Value;

use super::offer::Asset;
use super::version;
use crate::net::{Client, Url, url};
use crate::report::with_hint;
use crate::text;

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, \
                      application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

/// What an index says of a file, besides where it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Notes {
    pub requires_python: Option<VersionSpecifiers>,
    /// Holds the reason, which may be empty.
    pub yanked: Option<String>,
}

#[derive(Deserialize)]
struct JsonPage {
    #[serde(default)]
    meta: Value,
    files: Vec<ListedFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedFile {
    filename: String,
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
    requires_python: Option<String>,
    /// `true`, or a reason.
    #[serde(default)]
    yanked: Value,
}

/// The wheels that `index` lists for a normalised project name.
pub fn read(client: &Client, index: &str, project: &str) -> Result<Vec<(Asset, Notes)>> {
    let folder = format!("{}/{project}/", index.trim_end_matches('/'));
    let on_disk = Url::parse(&folder)?.file().is_some();
    let url = folder + if on_disk { "index.html" } else { "" };
    let response = client.request(&url, &[("Accept".into(), ACCEPT.into())])?;
    let answered = format!("{url} answered {}", response.status);
    match response.status {
        200 => (text::decode(&response.body))
            .and_then(|page| parse(&page, Url::parse(&response.url)?))
            .with_context(|| format!("cannot understand {url}")),
        404 => Err(with_hint(
            format!("the index has no such project: {answered}"),
            "check the name, and that `index` is the URL that pip takes as --index-url",
        )),
        401 | 403 => Err(with_hint(answered, "put the index's login in ~/.netrc")),
        _ => bail!(answered),
    }
}

fn parse(page: &str, mut base: Url) -> Result<Vec<(Asset, Notes)>> {
    // Static hosts mislabel their pages, so the content decides.
    let entries = if page.trim_start().starts_with('{') {
        let page: JsonPage = serde_json::from_str(page)?;
        let api = page.meta["api-version"].as_str().unwrap_or("1.0");
        ensure!(
            api.starts_with("1."),
            "it is in version {api} of the format"
        );
        page.files
    } else {
        let mut entries = Vec::new();
        for (tag, mut attributes) in elements(page) {
            match (tag.as_str(), attributes.remove("href")) {
                ("base", Some(href)) => base = base.join(&href)?,
                ("a", Some(url)) => entries.push(ListedFile {
                    filename: url::file_name(&url),
                    url,
                    hashes: BTreeMap::new(),
                    requires_python: attributes.remove("data-requires-python"),
                    yanked: attributes.remove("data-yanked").into(),
                }),
                _ => {}
            }
        }
        entries
    };
    let wheels = entries.into_iter().filter(|e| e.filename.ends_with(".whl"));
    wheels.map(|entry| entry.located(&base)).collect()
}

impl ListedFile {
    fn located(self, base: &Url) -> Result<(Asset, Notes)> {
        let url = base.join(&self.url)?;
        let local = |url: &Url| url.file().is_some();
        ensure!(
            local(base) || !local(&url),
            "it links to the local file {url}"
        );
        let in_fragment = self.url.split_once("#sha256=").map(|(_, hash)| hash);
        let hash = self
            .hashes
            .get("sha256")
            .map(String::as_str)
            .or(in_fragment);
        let checked = |hash| text::sha256(hash).with_context(|| format!("{url} has a bad hash"));
        let asset = Asset {
            name: self.filename,
            urls: vec![url.full()],
            sha256: hash.map(checked).transpose()?,
        };
        let notes = Notes {
            // Like pip, overlook one that is malformed.
            requires_python: self
                .requires_python
                .and_then(|text| version::specifiers(&text)),
            yanked: match self.yanked {
                Value::String(reason) => Some(reason),
                other => (other == true).then(String::new),
            },
        };
        Ok((asset, notes))
    }
}

/// The start tags of a page, each with its attributes. Names are in lower case.
fn elements(mut page: &str) -> Vec<(String, BTreeMap<String, String>)> {
    fn until<'a>(text: &mut &'a str, stop: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, *text) = text.split_at(text.find(stop).unwrap_or(text.len()));
        taken
    }
    let ends_word = |c: char| c.is_whitespace() || c == '>';
    let mut found = Vec::new();
    while let Some((_, rest)) = page.split_once('<') {
        page = rest;
        if page.starts_with("!--") {
            page = page.split_once("-->").unwrap_or_default().1;
            continue;
        }
        let tag = until(&mut page, ends_word).to_ascii_lowercase();
        let mut attributes = BTreeMap::new();
        while !page.is_empty() && !page.starts_with('>') {
            page = page.trim_start();
            let name = until(&mut page, |c| ends_word(c) || c == '=').to_ascii_lowercase();
            let mut value = "";
            if let Some(rest) = page.trim_start().strip_prefix('=') {
                page = rest.trim_start();
                if let Some(quote @ ('"' | '\'')) = page.chars().next() {
                    (value, page) = page[1..].split_once(quote).unwrap_or_default();
                } else {
                    value = until(&mut page, ends_word);
                }
            }
            attributes.entry(name).or_insert_with(|| unescape(value));
        }
        found.push((tag, attributes));
    }
    found
}

fn unescape(text: &str) -> String {
    let character = |name: &str| match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => char::from_u32(match name.strip_prefix('#')?.split_at_checked(1)? {
            ("x" | "X", hex) => u32::from_str_radix(hex, 16).ok()?,
            _ => name[1..].parse().ok()?,
        }),
    };
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let entity = piece.split_once(';');
        let entity = entity.and_then(|(name, rest)| Some((character(name)?, rest)));
        let (character, rest) = entity.unwrap_or(('&', piece));
        plain.push(character);
        plain += rest;
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(page: &str) -> Result<Vec<(Asset, Notes)>> {
        parse(page, Url::parse("https://index.test/simple/a/").unwrap())
    }

    #[test]
    fn reads_html_as_servers_write_it() {
        let hash = "A".repeat(64);
        let files = parsed(&format!(
            r#"<!DOCTYPE html><!-- <a href="a-0-py3-none-any.whl"> -->
            <A data-requires-python='>=3.9,&lt;4' HREF = "../../f/a-1%2Bx-py3-none-any.whl#sha256={hash}">a</A><br/>
            <a href=a-2-py3-none-any.whl?x=1&y=2&#38;z data-yanked>a</a> <a href="a-3.tar.gz">
            <base href="https://files.test/"><a href="unfinished"#
        ))
        .unwrap();
        let [(first, first_notes), (second, second_notes)] = &files[..] else {
            panic!("{files:?}");
        };
        assert_eq!(first.name, "a-1+x-py3-none-any.whl");
        assert_eq!(
            first.urls,
            ["https://files.test/f/a-1%2Bx-py3-none-any.whl"]
        );
        assert_eq!(first.sha256, Some("a".repeat(64)));
        assert_eq!(first_notes.requires_python, ">=3.9,<4".parse().ok());
        assert_eq!(first_notes.yanked, None);
        assert_eq!(
            second.urls,
            ["https://files.test/a-2-py3-none-any.whl?x=1&y=2&z"]
        );
        assert_eq!(second_notes.yanked, Some(String::new()));
    }

    #[test]
    fn survives_a_page_cut_anywhere() {
        let page = "<a = é='&#xé;&#;&#1114112;' href=\"a-1-py3-none-any.whl\" /><!-- é";
        let counts =
            (0..=page.len()).filter_map(|end| Some(parsed(page.get(..end)?).unwrap().len()));
        assert!(counts.collect::<Vec<_>>().is_sorted());
        assert_eq!(parsed(page).unwrap().len(), 1);
    }

    #[test]
    fn refuses_what_it_cannot_trust() {
        for (page, cause) in [
            ("<a href='file:///a-1-py3-none-any.whl'>", "local file"),
            ("<a href='a-1-py3-none-any.whl#sha256=12'>", "bad hash"),
            (
                r#"{"meta": {"api-version": "2.0"}, "files": []}"#,
                "version 2.0",
            ),
        ] {
            assert!(
                parsed(page).unwrap_err().to_string().contains(cause),
                "{page}"
            );
        }
    }
}
