//! The little of URLs that downloading needs, and their safe display.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};

use crate::report::with_hint;

/// What may not stand in a request line. `%` may: URLs arrive partly encoded.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`');

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// `+` and `~` stay, as Debian's file names have them.
const PATH: &AsciiSet = &COMPONENT.remove(b'/').remove(b'~').remove(b'+');
const SECRETS: &str =
    "put credentials in ~/.netrc, where Bazel finds them too, or use `--credential-helper`";

/// Makes any text one component of a URL's path.
pub fn encode_component(text: &str) -> String {
    utf8_percent_encode(text, COMPONENT).to_string()
}

pub fn encode_path(path: &[u8]) -> String {
    percent_encode(path, PATH).to_string()
}

/// The `file://` URL of an absolute path.
pub fn of_path(path: &Path) -> String {
    format!("file://{}", encode_path(path.as_os_str().as_bytes()))
}

/// The decoded last component of a URL's path.
pub fn file_name(url: &str) -> String {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    percent_decode_str(crate::path::base_name(path))
        .decode_utf8_lossy()
        .into_owned()
}

/// An absolute URL. It displays without its user, password and query, which may be secrets.
#[derive(Clone, PartialEq)]
pub struct Url {
    pub scheme: String,
    userinfo: Option<String>,
    /// The host and any port, in lower case.
    pub authority: String,
    /// The path and any query.
    pub target: String,
}

/// A URL as it may appear in a message.
pub fn redact(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    // A password with a bare `/`, `?` or `#` leaves what looks like a port that is no number.
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let userinfo = match split_port(host) {
        (_, Some(port)) if port.parse::<u16>().is_err() => rest.rfind('@'),
        _ => authority.rfind('@'),
    };
    let rest = &rest[userinfo.map_or(0, |at| at + 1)..];
    match rest.split_once('?') {
        Some((path, _)) => format!("{scheme}{path}?..."),
        None => format!("{scheme}{rest}"),
    }
}

/// Splits `host:port` or `[address]:port`.
pub fn split_port(authority: &str) -> (&str, Option<&str>) {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (authority, None),
    };
    (host.trim_matches(['[', ']']), port)
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        Self::split(text).ok_or_else(|| {
            with_hint(
                format!("`{}` is not a URL that can be downloaded", redact(text)),
                "write https://HOST/PATH, http://HOST/PATH or file:///PATH",
            )
        })
    }

    /// A URL that a lock may hold: one with no credentials. The error does not repeat them.
    pub fn parse_public(text: &str) -> Result<Self> {
        let shown = redact(text);
        if shown.split('?').next() != text.split('?').next() {
            let message =
                format!("the URL {shown} holds credentials, which the lock would publish");
            return Err(with_hint(message, SECRETS));
        }
        Self::split(text)
            .filter(|_| !text.contains(char::is_control))
            .ok_or_else(|| {
                with_hint(
                    format!("`{shown}` is not a URL"),
                    "start it with https://, http:// or file:///",
                )
            })
    }

    /// A URL that a person configures. It may not have a query either, which is where tokens go.
    pub fn parse_setting(text: &str) -> Result<Self> {
        let url = Self::parse_public(text)?;
        if text.contains('?') {
            let message = format!("the URL {url} has a query, which the lock would publish");
            return Err(with_hint(message, SECRETS));
        }
        Ok(url)
    }

    /// A configured URL that paths are appended to.
    pub fn parse_base(text: &str) -> Result<Self> {
        let url = Self::parse_setting(text)?;
        if text.contains('#') {
            return Err(with_hint(
                format!("the URL {url} has a fragment"),
                "remove it, or write `#` as `%23`",
            ));
        }
        Ok(url)
    }

    fn split(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split('#').next()?.split_once("://")?;
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (userinfo, authority) = match authority.rsplit_once('@') {
            Some((userinfo, authority)) => (Some(userinfo.to_owned()), authority),
            None => (None, authority),
        };
        let slash = if target.starts_with('/') { "" } else { "/" };
        let url = Self {
            scheme: scheme.to_ascii_lowercase(),
            userinfo,
            authority: authority.to_ascii_lowercase(),
            target: format!("{slash}{}", utf8_percent_encode(target, UNSAFE)),
        };
        let (host, port) = split_port(&url.authority);
        let valid = match url.scheme.as_str() {
            "file" => matches!(url.authority.as_str(), "" | "localhost"),
            "http" | "https" => !host.is_empty() && port.is_none_or(|p| p.parse::<u16>().is_ok()),
            _ => false,
        };
        valid.then_some(url)
    }

    /// Resolves a link or a `Location` header.
    pub fn join(&self, link: &str) -> Result<Self> {
        if link.starts_with("//") {
            return Self::parse(&format!("{}:{link}", self.scheme));
        }
        if link
            .split(['/', '?', '#'])
            .next()
            .is_some_and(|s| s.contains(':'))
        {
            return Self::parse(link);
        }
        let (path, query) = link.split_at(link.find(['?', '#']).unwrap_or(link.len()));
        let base = self.target.split('?').next().unwrap_or_default();
        let path = match path {
            "" => base.to_owned(),
            _ if path.starts_with('/') => path.to_owned(),
            _ => format!("{}/{path}", base.rsplit_once('/').unwrap_or_default().0),
        };
        let mut parts = Vec::new();
        for part in path.split('/').skip(1) {
            match part {
                "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        let (scheme, authority, path) = (&self.scheme, &self.authority, parts.join("/"));
        Self::parse(&format!("{scheme}://{authority}/{path}{query}"))
    }

    /// The same URL with each `+` of its path as `%2B`, if it has any and is a server's.
    pub fn with_plus_encoded(&self) -> Option<Self> {
        let end = self.target.find('?').unwrap_or(self.target.len());
        let (path, query) = self.target.split_at(end);
        (path.contains('+') && self.scheme != "file").then(|| Self {
            target: path.replace('+', "%2B") + query,
            ..self.clone()
        })
    }

    pub fn host(&self) -> &str {
        split_port(&self.authority).0
    }

    pub fn port(&self) -> u16 {
        let port = split_port(&self.authority).1.and_then(|p| p.parse().ok());
        port.unwrap_or(if self.scheme == "https" { 443 } else { 80 })
    }

    pub fn origin(&self) -> String {
        format!("{}://{}:{}", self.scheme, self.host(), self.port())
    }

    /// The decoded user and password, if the URL has them.
    pub fn login(&self) -> Option<(String, String)> {
        let userinfo = self.userinfo.as_deref()?;
        let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some((decode(user), decode(password)))
    }

    /// Where a `file://` URL points.
    pub fn file(&self) -> Option<PathBuf> {
        let bytes: Vec<u8> = percent_decode_str(&self.target).collect();
        (self.scheme == "file").then(|| OsStr::from_bytes(&bytes).into())
    }

    /// With the query but without the user and password.
    pub fn full(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.target)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&self.full()))
    }
}

/// Whether `host` is `domain` or lies under it.
pub fn in_domain(host: &str, domain: &str) -> bool {
    let rest = host.strip_suffix(domain);
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_links() {
        let base = Url::parse("https://me:pw@a.test/b/c/d?q").unwrap();
        for (link, expected) in [
            ("e", "https://a.test/b/c/e"),
            ("../e f?x=../y#z", "https://a.test/b/e%20f?x=../y"),
            ("../../../../e/", "https://a.test/e/"),
            ("/e?u=http://x", "https://a.test/e?u=http://x"),
            ("?r", "https://a.test/b/c/d?r"),
            ("//other.test", "https://other.test/"),
            ("HTTP://[::1]:81/e", "http://[::1]:81/e"),
        ] {
            assert_eq!(base.join(link).unwrap().full(), expected);
        }
    }

    #[test]
    fn a_file_url_has_no_port() {
        assert!(Url::parse("file://localhost/a@b").is_ok());
        for url in ["file://:/a@b", "file://localhost:x/a", "file://[]/a"] {
            assert!(Url::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn redacts_even_what_does_not_parse() {
        for (url, expected) in [
            ("https://me:secret@a.test/b@c", "https://a.test/b@c"),
            ("https://secret@a.test:8/b?secret", "https://a.test:8/b?..."),
            ("https://me:sec/r?et@a.test/b", "https://a.test/b"),
            ("me:secret@a.test:8", "a.test:8"),
        ] {
            assert_eq!(redact(url), expected);
        }
    }
}
