//! A package index's page for one project, as HTML (PEP 503) or JSON (PEP 691).

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use pep440_rs::VersionSpecifiers;
use serde::Deserialize;
use serde_json::Value;

use super::offer::Asset;
use super::version;
use crate::net::{Client, Response, Url, url};
use crate::report::{self, with_hint};
use crate::{limits, text};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, \
                      application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

/// What an index says of a file, besides where it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Notes {
    pub requires_python: Option<VersionSpecifiers>,
    /// Holds the reason, which may be empty.
    pub yanked: Option<String>,
    /// Why its link cannot be used. As with pip, that matters only if it is the file to take.
    pub fault: Option<String>,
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
    hashes: Value,
    #[serde(default)]
    requires_python: Value,
    /// `true`, or a reason.
    #[serde(default)]
    yanked: Value,
}

/// The wheels that `index` lists for a normalised project name.
pub fn read(client: &Client, index: &str, project: &str) -> Result<Vec<(Asset, Notes)>> {
    let folder = format!("{}/{project}/", index.trim_end_matches('/'));
    let on_disk = Url::parse(&folder)?.file().is_some();
    let url = folder + if on_disk { "index.html" } else { "" };
    let response = fetch_whole(client, &url)?;
    let answered = format!("{url} answered {}", response.status);
    match response.status {
        200 => parse(
            &text::decode_lossy(&response.body),
            Url::parse(&response.url)?,
        )
        .with_context(|| format!("cannot understand {url}")),
        404 => Err(with_hint(
            format!("the index has no such project: {answered}"),
            "check the name, and that `index` is the URL that pip takes as --index-url",
        )),
        401 | 403 => Err(with_hint(answered, "put the index's login in ~/.netrc")),
        _ => bail!(answered),
    }
}

/// What the text of a page shows about whether all of it arrived.
#[derive(PartialEq)]
pub enum Ending {
    Whole,
    Cut,
    /// The page is a bare list of links, which may end after any of them.
    Unknown,
}

pub fn ending(body: &[u8]) -> Ending {
    let page = text::decode_lossy(body).to_ascii_lowercase();
    let page = page.trim();
    if page.starts_with('{') {
        return serde_json::from_str::<Value>(page).map_or(Ending::Cut, |_| Ending::Whole);
    }
    if page.contains("</html>") || page.contains("</body>") {
        return Ending::Whole;
    }
    let is_open = page.contains("<html") || page.contains("<body");
    if is_open || !page.ends_with('>') || page.rfind("<a ") > page.rfind("</a>") {
        Ending::Cut
    } else {
        Ending::Unknown
    }
}

/// An index lists its newest files last, so a page that is cut unseen would give an older version.
fn fetch_whole(client: &Client, url: &str) -> Result<Response> {
    let mut retries = limits::RETRIES.get()?.max(1);
    let mut longest: Option<Response> = None;
    loop {
        let response = client.request(url, &[("Accept".into(), ACCEPT.into())])?;
        if response.status != 200 || !response.may_be_cut || ending(&response.body) == Ending::Whole
        {
            return Ok(response);
        }
        let is_repeat = longest
            .as_ref()
            .is_some_and(|seen| seen.body == response.body);
        let best =
            (longest.filter(|seen| seen.body.len() > response.body.len())).unwrap_or(response);
        if ending(&best.body) == Ending::Unknown && (is_repeat || retries == 0) {
            report::warn(format_args!(
                "{url} has neither a length nor a closing tag, so it may be incomplete"
            ));
            return Ok(best);
        }
        if retries == 0 {
            return Err(with_hint(
                format!("{url} is cut short: the connection closed before the end of the page"),
                "try again, or use another index",
            ));
        }
        (longest, retries) = (Some(best), retries - 1);
    }
}

pub fn parse(page: &str, mut base: Url) -> Result<Vec<(Asset, Notes)>> {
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
        for (tag, mut attributes) in elements(page)? {
            match (tag.as_str(), attributes.remove("href")) {
                ("base", Some(href)) => base = base.join(&href)?,
                ("a", Some(url)) => entries.push(ListedFile {
                    filename: url::file_name(&url),
                    url,
                    hashes: Value::Null,
                    requires_python: attributes.remove("data-requires-python").into(),
                    yanked: attributes.remove("data-yanked").into(),
                }),
                _ => {}
            }
        }
        entries
    };
    let wheels = entries.into_iter().filter(|e| e.filename.ends_with(".whl"));
    Ok(wheels.filter_map(|entry| entry.located(&base)).collect())
}

impl ListedFile {
    /// `None` for a link that is not a download, which pip skips too.
    fn located(self, base: &Url) -> Option<(Asset, Notes)> {
        let url = base.join(&self.url).ok()?;
        let fragment = self.url.split_once('#').unwrap_or_default().1;
        let in_fragment = (fragment.split('&')).find_map(|part| part.strip_prefix("sha256="));
        let stated = self.hashes["sha256"].as_str().or(in_fragment);
        let stated = stated.filter(|hash| !hash.is_empty());
        let sha256 = stated.and_then(text::sha256);
        let fault = if url.file().is_some() && base.file().is_none() {
            Some(format!("the index links to the local file {url}"))
        } else {
            (stated.is_some() && sha256.is_none()).then(|| format!("{url} has a bad hash"))
        };
        let asset = Asset {
            name: self.filename,
            urls: vec![url.full()],
            sha256,
        };
        let notes = Notes {
            fault,
            // Like pip, overlook one that is malformed.
            requires_python: self.requires_python.as_str().and_then(version::specifiers),
            yanked: match self.yanked {
                Value::String(reason) => Some(reason),
                other => (other == true).then(String::new),
            },
        };
        Some((asset, notes))
    }
}

/// The elements of a page, each with its attributes. Names are in lower case.
fn elements(page: &str) -> Result<Vec<(String, BTreeMap<String, String>)>> {
    let document = tl::parse(page, tl::ParserOptions::default())?;
    let element = |tag: &tl::HTMLTag| {
        let attributes = tag.attributes().iter().map(|(name, value)| {
            let value = html_escape::decode_html_entities(value.as_deref().unwrap_or_default());
            (name.to_ascii_lowercase(), value.into_owned())
        });
        (
            tag.name().as_utf8_str().to_ascii_lowercase(),
            attributes.collect(),
        )
    };
    Ok(document
        .nodes()
        .iter()
        .filter_map(tl::Node::as_tag)
        .map(element)
        .collect())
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
            let fault = match parsed(page) {
                Ok(files) => files[0].1.fault.clone().unwrap(),
                Err(error) => error.to_string(),
            };
            assert!(fault.contains(cause), "{page}");
        }
    }
}
