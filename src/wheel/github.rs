//! GitHub's Releases API, on github.com or an Enterprise server.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::offer::Asset;
use crate::limits;
use crate::net::{Client, Response, Url, url};
use crate::report::with_hint;

pub const DEFAULT_API_URL: &str = "https://api.github.com";
/// What a request must accept for the API to serve an asset rather than describe it.
pub const OCTETS: &str = "application/octet-stream";

/// A published release.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub tag: String,
    /// Each has its public URL and then the API's, which alone serves a private repository.
    pub assets: Vec<Asset>,
}

/// What the API has said so far. A repository rule hands it back, so that nothing is asked twice.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    tagged: BTreeMap<String, Option<Release>>,
    listed: Option<Vec<Release>>,
}

#[derive(Deserialize)]
struct ApiRelease {
    tag_name: String,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    assets: Vec<ApiAsset>,
}

#[derive(Deserialize)]
struct ApiAsset {
    name: String,
    browser_download_url: String,
    url: Option<String>,
    digest: Option<String>,
    state: Option<String>,
}

impl ApiRelease {
    fn published(self) -> Option<Release> {
        let assets = self.assets.into_iter();
        let uploaded = assets.filter(|a| a.state.as_ref().is_none_or(|state| state == "uploaded"));
        let assets = uploaded.map(|asset| Asset {
            name: asset.name,
            urls: [asset.browser_download_url]
                .into_iter()
                .chain(asset.url)
                .collect(),
            sha256: asset
                .digest
                .and_then(|digest| crate::text::sha256(digest.strip_prefix("sha256:")?)),
        });
        (!self.draft).then(|| Release {
            tag: self.tag_name,
            assets: assets.collect(),
        })
    }
}

/// One repository, and the token in `GITHUB_TOKEN`.
pub struct Repository {
    /// `OWNER/REPO`.
    name: String,
    api_url: String,
    token: Option<String>,
}

/// Checks a repository's name and the URL of its server's API.
pub fn validate(name: &str, api_url: &str) -> Result<()> {
    let part = |part: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        part.chars().all(plain) && part.contains(|c| c != '.')
    };
    if !name
        .split_once('/')
        .is_some_and(|(a, b)| part(a) && part(b))
    {
        return Err(with_hint(
            format!("`{name}` is not a GitHub repository"),
            "write it as `OWNER/REPO`",
        ));
    }
    Url::parse_base(api_url)
        .map(drop)
        .context("the URL of GitHub's API, such as `https://HOST/api/v3`, is wrong")
}

impl Repository {
    pub fn new(name: &str, api_url: &str) -> Result<Self> {
        validate(name, api_url)?;
        let token = std::env::var_os("GITHUB_TOKEN").unwrap_or_default();
        let token = token.to_string_lossy().trim().to_owned();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(with_hint(
                "GITHUB_TOKEN holds a space or another character that no token has",
                "set it to the bare token, or unset it",
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            api_url: api_url.trim_end_matches('/').to_owned(),
            token: Some(token).filter(|token| !token.is_empty()),
        })
    }

    pub fn releases_url(&self) -> String {
        format!("{}/repos/{}/releases", self.api_url, self.name)
    }

    /// How a message names a release.
    pub fn describe(&self, tag: &str) -> String {
        format!("release `{tag}` of {}", self.name)
    }

    /// Whether there is a token, and `url` is on the API's server, the only one to see it.
    pub fn sends_token_to(&self, url: &str) -> bool {
        let origin = |url| Url::parse(url).ok().map(|url| url.origin());
        self.token.is_some() && origin(url) == origin(&self.api_url)
    }

    pub fn headers(&self, url: &str, accept: &str) -> Vec<(String, String)> {
        let token = self.token.iter().filter(|_| self.sends_token_to(url));
        let mut headers = vec![("Accept".to_owned(), accept.to_owned())];
        headers.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        headers
    }

    /// The URL that serves an asset just listed: the API's if there is a token for it.
    pub fn url_of<'a>(&self, asset: &'a Asset) -> &'a str {
        let private = asset.urls.last().filter(|url| self.sends_token_to(url));
        private.unwrap_or(&asset.urls[0])
    }

    /// A short-lived URL that serves an asset with no token, if the API redirects to one.
    pub fn signed_url(&self, client: &Client, asset: &Asset) -> Result<Option<String>> {
        let url = self.url_of(asset);
        let response = client.locate(url, &self.headers(url, OCTETS))?;
        match response.status {
            200 => Ok(Some(response.url).filter(|end| !self.sends_token_to(end))),
            404 => Err(with_hint(format!("{url} answered 404"), self.hidden_hint())),
            _ => Err(self.refusal(url, &response)),
        }
    }

    /// The body and the next page's URL; `None` for a 404.
    fn get<T: DeserializeOwned>(
        &self,
        client: &Client,
        url: &str,
    ) -> Result<Option<(T, Option<String>)>> {
        // No X-GitHub-Api-Version: the fields read here are in every version, and a pinned one
        // stops working on the day that it is retired.
        let response = client.request(url, &self.headers(url, "application/vnd.github+json"))?;
        match response.status {
            200 => {
                let body = serde_json::from_slice(&response.body).map_err(|error| {
                    with_hint(
                        format!("{url} did not answer as GitHub's API does: {error}"),
                        "the API of an Enterprise server is at `https://HOST/api/v3`",
                    )
                })?;
                Ok(Some((body, next_page(&response)?)))
            }
            404 => Ok(None),
            _ => Err(self.refusal(url, &response)),
        }
    }

    /// The release with this tag, if there is one.
    pub fn release(
        &self,
        client: &Client,
        answers: &mut Answers,
        tag: &str,
    ) -> Result<Option<Release>> {
        if !answers.tagged.contains_key(tag) {
            let url = format!(
                "{}/tags/{}",
                self.releases_url(),
                url::encode_component(tag)
            );
            let found = self.get::<ApiRelease>(client, &url);
            let found = found.with_context(|| format!("cannot read {}", self.describe(tag)))?;
            let release = found.and_then(|(release, _)| release.published());
            answers.tagged.insert(tag.to_owned(), release);
        }
        Ok(answers.tagged[tag].clone())
    }

    /// Every release, in no particular order.
    pub fn releases(&self, client: &Client, answers: &mut Answers) -> Result<Vec<Release>> {
        let releases = match answers.listed.take() {
            Some(releases) => releases,
            None => (self.read_pages(client))
                .with_context(|| format!("cannot list the releases of {}", self.name))?,
        };
        Ok(answers.listed.insert(releases).clone())
    }

    fn read_pages(&self, client: &Client) -> Result<Vec<Release>> {
        let first = format!("{}?per_page=100", self.releases_url());
        let (mut releases, mut seen, mut next) = (Vec::new(), BTreeSet::new(), Some(first));
        let bound = limits::PAGES.get()?;
        while let Some(url) = next {
            ensure!(seen.insert(url.clone()), "the pages lead back to {url}");
            if seen.len() as u64 > bound {
                return Err(limits::PAGES.exceeded(bound));
            }
            let page: Vec<ApiRelease>;
            (page, next) = (self.get(client, &url)?)
                .ok_or_else(|| with_hint(format!("{url} answered 404"), self.hidden_hint()))?;
            releases.extend(page.into_iter().filter_map(ApiRelease::published));
        }
        Ok(releases)
    }

    /// The error for a tag that [`Repository::release`] did not find.
    pub fn no_such_release(&self, client: &Client, tag: &str) -> anyhow::Error {
        let message = format!("{} has no release `{tag}`", self.name);
        let releases = self.read_pages(client).unwrap_or_default();
        if releases.is_empty() {
            return with_hint(message, self.hidden_hint());
        }
        let guess =
            crate::text::did_you_mean(tag, releases.iter().map(|release| release.tag.as_str()));
        crate::report::with_guess(message, guess, "a draft or a bare git tag is not a release")
    }

    /// GitHub answers 404 for what the caller may not see.
    fn hidden_hint(&self) -> &'static str {
        match self.token {
            Some(_) => "check the repository's name, and that GITHUB_TOKEN may read its contents",
            None => "check the repository's name; if it is private, set GITHUB_TOKEN",
        }
    }

    fn refusal(&self, url: &str, response: &Response) -> anyhow::Error {
        let body: serde_json::Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let said = body["message"].as_str().unwrap_or_default();
        let separator = if said.is_empty() { "" } else { ": " };
        let answer = format!("{url} answered {}{separator}{said}", response.status);
        let number = |name| header(response, name)?.trim().parse::<u64>().ok();
        let spent = number("x-ratelimit-remaining") == Some(0);
        let slowed = number("retry-after").is_some() || said.to_lowercase().contains("rate limit");

        if response.status == 429 || (response.status == 403 && (spent || slowed)) {
            let wait = match (number("retry-after"), number("x-ratelimit-reset")) {
                (Some(seconds), _) => format!("try again in {seconds} seconds"),
                (None, Some(reset)) if spent => format!("it resets at {}", date(reset)),
                _ => "try again in a minute".to_owned(),
            };
            let hint = match self.token {
                Some(_) => "GITHUB_TOKEN has used its quota; pinned or locked wheels need none",
                None => "set GITHUB_TOKEN for a higher limit; pinned or locked wheels need none",
            };
            return with_hint(
                format!("GitHub's rate limit is reached; {wait}\n  {answer}"),
                hint,
            );
        }
        match (
            response.status,
            &self.token,
            header(response, "x-github-sso"),
        ) {
            (403, _, Some(sso)) => with_hint(
                answer,
                format!("authorise GITHUB_TOKEN for the organisation's single sign-on ({sso})"),
            ),
            (401 | 403, Some(_), _) => with_hint(
                format!("GitHub refused the token in GITHUB_TOKEN\n  {answer}"),
                "it may have expired or lack access; replace it, or unset it for a public repository",
            ),
            (401 | 403, None, _) => with_hint(answer, "set GITHUB_TOKEN"),
            _ => anyhow!(answer),
        }
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    let found = response.headers.iter().find(|(key, _)| key == name);
    found.map(|(_, value)| value.as_str())
}

pub fn next_page(response: &Response) -> Result<Option<String>> {
    let links = header(response, "link").unwrap_or_default().split('<');
    let mut links = links.filter_map(|link| link.split_once('>'));
    let next = links.find(|(_, rest)| rest.replace(['"', ' '], "").contains(";rel=next"));
    next.map(|(url, _)| Ok(Url::parse(&response.url)?.join(url)?.full()))
        .transpose()
}

/// Formats seconds since 1970, which `httpdate` can up to the year 9999.
fn date(seconds: u64) -> String {
    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds.min(1 << 37)))
}
