//! Bazel's downloader config: `rewrite`, `allow`, `block` and `all_blocked_message`.

use std::path::Path;

use anyhow::{Context, Result};
use regex_lite::{Captures, Regex};

use super::url::{Url, in_domain};
use crate::report::with_hint;

#[derive(Default)]
pub struct Rewriter {
    rewrites: Vec<(Regex, String)>,
    allow: Vec<String>,
    block: Vec<String>,
    message: Option<String>,
}

impl Rewriter {
    pub fn load(path: &Path) -> Result<Self> {
        let mut config = Self::default();
        for (index, line) in crate::text::read(path)?.lines().enumerate() {
            // The line is not quoted: a replacement may hold a password.
            let place = || format!("cannot use line {} of {}", index + 1, path.display());
            config.add(line).with_context(place)?;
        }
        Ok(config)
    }

    pub fn add(&mut self, line: &str) -> Result<()> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [first, ..] if first.starts_with('#') => {}
            ["allow", host] => self.allow.push(host.to_ascii_lowercase()),
            ["block", host] => self.block.push(host.to_ascii_lowercase()),
            ["all_blocked_message", ref words @ ..] => self.message = Some(words.join(" ")),
            ["rewrite", pattern, replacement] => {
                let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| {
                    with_hint(
                        error,
                        "write the pattern without look-around or back-references",
                    )
                })?;
                self.rewrites.push((pattern, replacement.to_owned()));
            }
            _ => {
                return Err(with_hint(
                    "it is not a directive of Bazel's downloader config",
                    "write `rewrite PATTERN REPLACEMENT`, `allow HOST`, `block HOST` or \
                     `all_blocked_message TEXT`",
                ));
            }
        }
        Ok(())
    }

    /// What to ask for in place of `urls`, in order. Never empty.
    pub fn apply(&self, urls: &[String]) -> Result<Vec<Url>> {
        let mut all = Vec::new();
        for text in urls {
            let url = Url::parse(text)?;
            let before = all.len();
            let bare = text.split_once("://").unwrap_or_default().1;
            for (pattern, replacement) in self.rewrites.iter().filter(|_| url.scheme != "file") {
                if let Some(groups) = pattern.captures(bare) {
                    let mut new = expand(replacement, &groups);
                    if !["http://", "https://", "file://"]
                        .iter()
                        .any(|s| new.starts_with(s))
                    {
                        new = format!("{}://{new}", url.scheme);
                    }
                    all.push(Url::parse(&new).with_context(|| format!("cannot rewrite {url}"))?);
                }
            }
            if all.len() == before {
                all.push(url);
            }
        }
        let first = all.first().context("there is no URL to download")?.clone();
        all.retain(|url| self.permits(url));
        if all.is_empty() {
            let remedy = format!("add `allow {}`, or a `rewrite` to a mirror", first.host());
            return Err(with_hint(
                format!("the downloader config blocks {first}"),
                self.message.as_ref().unwrap_or(&remedy),
            ));
        }
        Ok(all)
    }

    fn permits(&self, url: &Url) -> bool {
        let covers = |domain: &String| in_domain(url.host(), domain);
        url.scheme == "file"
            || self.allow.iter().any(covers)
            || !self
                .block
                .iter()
                .any(|domain| domain == "*" || covers(domain))
    }
}

/// Fills in a replacement as Java does: `$1_x` is group 1 and `_x`, and `\` quotes.
fn expand(replacement: &str, groups: &Captures) -> String {
    let mut out = String::new();
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        let group = match c {
            '$' if chars.next_if_eq(&'{').is_some() => {
                groups.name(&chars.by_ref().take_while(|c| *c != '}').collect::<String>())
            }
            '$' => {
                let mut number = 0;
                while let Some(digit) = chars.peek().and_then(|c| c.to_digit(10))
                    && (number == 0 || number * 10 + (digit as usize) < groups.len())
                {
                    number = number * 10 + digit as usize;
                    chars.next();
                }
                groups.get(number)
            }
            _ => {
                out.extend(if c == '\\' { chars.next() } else { Some(c) });
                continue;
            }
        };
        out.push_str(group.map_or("", |group| group.as_str()));
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(config: &str, url: &str) -> Vec<String> {
        let mut rewriter = Rewriter::default();
        config.lines().for_each(|line| rewriter.add(line).unwrap());
        let urls = rewriter.apply(&[url.to_owned()]).unwrap_or_default();
        urls.iter().map(Url::full).collect()
    }

    #[test]
    fn every_matching_rewrite_gives_a_mirror() {
        let config = "rewrite (a).test/(?<rest>.*) m.test/$1_x/$10/\\$/${rest}\n\
                      rewrite a.test/(.*) http://n.test/$1\n\
                      rewrite test/(.*) partial.test/$1";
        let expected = ["https://m.test/a_x/a0/$/f", "http://n.test/f"];
        assert_eq!(apply(config, "https://a.test/f"), expected);
    }

    #[test]
    fn allow_beats_block_and_covers_subdomains() {
        let config = "block *\nallow a.test";
        assert_eq!(apply(config, "https://x.a.test/"), ["https://x.a.test/"]);
        assert!(apply(config, "https://xa.test/").is_empty());
        assert_eq!(apply(config, "file:///f"), ["file:///f"]);
    }
}
