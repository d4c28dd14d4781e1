//! Which credentials a URL gets: its own, a credential helper's, or netrc's.

use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::netrc::Netrc;
use super::url::{Url, in_domain};
use super::{Headers, variable};
use crate::report::Problem;
use crate::report::with_hint;

pub struct Credentials {
    /// Each helper's scope, which is empty for all hosts, and its program.
    helpers: Vec<(String, String)>,
    netrc: OnceLock<Result<Netrc>>,
    timeout: Duration,
}

pub fn basic((user, password): (String, String)) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}

impl Credentials {
    pub fn new(helpers: &[String], timeout: Duration) -> Self {
        let workspace = variable("BUILD_WORKSPACE_DIRECTORY").unwrap_or_else(|| ".".into());
        let helpers = helpers.iter().map(|helper| {
            let (scope, program) = helper.split_once('=').unwrap_or(("", helper));
            (
                scope.to_ascii_lowercase(),
                program.replace("%workspace%", &workspace),
            )
        });
        Self {
            helpers: helpers.collect(),
            netrc: OnceLock::new(),
            timeout,
        }
    }

    /// Where a redirect has led to a `foreign` origin, only credentials that name its host apply.
    pub fn headers(&self, url: &Url, foreign: bool) -> Result<Headers> {
        let header = |login| vec![("authorization".to_owned(), basic(login))];
        if let Some(login) = url.login() {
            return Ok(header(login));
        }
        if let Some(program) = self.helper(url.host(), foreign) {
            let headers = self
                .ask(program, url)
                .with_context(|| format!("the credential helper {program} failed"))?;
            if !headers.is_empty() {
                return Ok(headers);
            }
        }
        let netrc = self.netrc.get_or_init(Netrc::load).as_ref();
        let netrc = netrc.map_err(Problem::of)?;
        let default = || netrc.login(None).filter(|_| !foreign);
        let login = netrc.login(Some(url.host())).or_else(default);
        Ok(login.map(header).unwrap_or_default())
    }

    /// As in Bazel: the exact host, else the longest wildcard, else the helper without a scope.
    fn helper(&self, host: &str, foreign: bool) -> Option<&str> {
        let fits = |scope: &str| match scope.strip_prefix("*.") {
            Some(domain) => in_domain(host, domain),
            None => scope == host || (scope.is_empty() && !foreign),
        };
        let fitting = self.helpers.iter().filter(|(scope, _)| fits(scope));
        let best = fitting.max_by_key(|(scope, _)| (scope == host, scope.len()))?;
        Some(&best.1)
    }

    fn ask(&self, program: &str, url: &Url) -> Result<Headers> {
        #[derive(serde::Deserialize)]
        struct Reply {
            headers: Option<BTreeMap<String, Vec<String>>>,
        }

        let mut request = tempfile::tempfile()?;
        writeln!(request, "{}", serde_json::json!({ "uri": url.full() }))?;
        request.rewind()?;
        let mut child = Command::new(program)
            .arg("get")
            .stdin(request)
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| with_hint(error, "give --credential-helper an executable's path"))?;
        let stdout = child.stdout.take().context("it has no output")?;
        let reader = std::thread::spawn(|| std::io::read_to_string(stdout.take(1 << 20)));
        let start = Instant::now();
        while !(reader.is_finished() && child.try_wait()?.is_some()) {
            if start.elapsed() > self.timeout {
                child.kill()?;
                child.wait()?;
                bail!("it gave no answer in {} s", self.timeout.as_secs());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let status = child.wait()?;
        ensure!(status.success(), "it ended with {status}");
        // A parser's message would quote the secret.
        let reply = reader.join().ok().and_then(Result::ok);
        let reply: Reply = reply.and_then(|text| serde_json::from_str(&text).ok()).ok_or_else(|| {
            with_hint(
                "its answer is not what Bazel's protocol asks for",
                r#"it must print JSON such as {"headers": {"Authorization": ["Bearer TOKEN"]}}"#,
            )
        })?;
        let headers = reply.headers.into_iter().flatten();
        let pairs = headers.flat_map(|(name, all)| all.into_iter().map(move |v| (name.clone(), v)));
        Ok(pairs.collect())
    }
}
