//! One attempt at one URL: connection, proxy, credentials and redirects.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, DefaultConnector};
use ureq::{Agent, Proxy, ProxyProtocol};

use super::auth::{Credentials, basic};
use super::proxy::{self, Forward};
use super::retry::Failure;
use super::url::Url;
use super::{Headers, variable};
use crate::limits;
use crate::report::{self, Problem, with_hint};

/// The only headers of the caller's that follow a redirect to another origin.
const HARMLESS: [&str; 3] = ["accept", "if-range", "range"];

pub struct Http {
    credentials: Credentials,
    timeout: Duration,
    agents: OnceLock<Agents>,
}

struct Agents {
    usual: Agent,
    /// For plain HTTP through a proxy.
    forwarding: Agent,
    /// Why `SSL_CERT_FILE` is of no use. Only HTTPS minds.
    bad_roots: Option<String>,
}

/// An answer whose body is still to be read.
pub struct Answer {
    pub status: u16,
    pub url: Url,
    pub headers: Headers,
    pub body: Box<dyn Read>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|header| header.0 == name);
        found.map(|header| header.1.trim())
    }

    /// The length of the body, if the server states it.
    pub fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// Whether only the end of the connection ends the body.
    pub fn may_be_cut(&self) -> bool {
        let is_chunked = self.header("transfer-encoding").is_some();
        self.url.scheme != "file" && self.length().is_none() && !is_chunked
    }

    /// What the status means for a caller who wants the file.
    pub fn failure(&self) -> Option<Failure> {
        let status = ureq::http::StatusCode::from_u16(self.status).ok();
        let reason = status
            .and_then(|s| s.canonical_reason())
            .unwrap_or_default();
        let mut message = format!("the server answered {} {reason}", self.status);
        Some(match self.status {
            200 | 203 => return None,
            404 | 410 => Failure::Missing,
            408 | 425 | 429 | 500 | 502..=504 | 520..=524 => {
                let wait = self.wait();
                if !wait.is_zero() {
                    message += &format!(" and asks for a pause of {} s", wait.as_secs());
                }
                Failure::Transient(anyhow!(message), wait)
            }
            401 | 403 => {
                let host = self.url.host();
                let hint = format!(
                    "check the login for `{host}` in ~/.netrc, or pass --credential-helper"
                );
                let kind = (self.status == 403).then_some(report::ErrorKind::Forbidden);
                Failure::Refused(
                    Problem {
                        kind,
                        ..Problem::new(message, hint)
                    }
                    .into(),
                )
            }
            407 => Failure::Refused(with_hint(message, PROXY_LOGIN)),
            _ => Failure::Refused(anyhow!(message)),
        })
    }

    /// The pause that `Retry-After`, or GitHub's spent quota, asks for.
    fn wait(&self) -> Duration {
        let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
        let until = |time: SystemTime| time.duration_since(SystemTime::now()).ok();
        let wait = match self.header("retry-after") {
            Some(text) => seconds(text).or_else(|| until(httpdate::parse_http_date(text).ok()?)),
            None => self
                .header("x-ratelimit-reset")
                .filter(|_| self.header("x-ratelimit-remaining") == Some("0"))
                .and_then(|reset| until(SystemTime::UNIX_EPOCH.checked_add(seconds(reset)?)?)),
        };
        wait.unwrap_or_default()
    }
}

const PROXY_LOGIN: &str = "if the proxy wants a login, write it as http://USER:PASSWORD@HOST:PORT";

impl Http {
    pub fn new(helpers: &[String]) -> Result<Self> {
        let timeout = Duration::from_secs(limits::TIMEOUT.get()?.clamp(1, 86_400));
        Ok(Self {
            credentials: Credentials::new(helpers, timeout),
            timeout,
            agents: OnceLock::new(),
        })
    }

    pub fn open(&self, url: &Url, headers: &[(String, String)]) -> Result<Answer, Failure> {
        let answer = self.follow(url, headers)?;
        // S3 reads a bare `+` as a space, and answers 403 where a bucket may not be listed.
        match url.with_plus_encoded() {
            Some(encoded) if matches!(answer.status, 400 | 403 | 404) => {
                self.follow(&encoded, headers)
            }
            _ => Ok(answer),
        }
    }

    fn follow(&self, first: &Url, headers: &[(String, String)]) -> Result<Answer, Failure> {
        if let Some(path) = first.file() {
            let (status, body): (_, Box<dyn Read>) = match File::open(&path) {
                Ok(file) if !path.is_dir() => (200, Box::new(file)),
                Err(e) if !matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Err(Failure::Refused(e.into()));
                }
                _ => (404, Box::new(io::empty())),
            };
            let (url, headers) = (first.clone(), Vec::new());
            return Ok(Answer {
                status,
                url,
                headers,
                body,
            });
        }
        let bound = limits::REDIRECTS.get()?;
        let mut url = first.clone();
        for _ in 0..=bound {
            let foreign = url.origin() != first.origin();
            let mut sent = headers.to_vec();
            sent.retain(|(name, _)| !foreign || HARMLESS.contains(&&*name.to_ascii_lowercase()));
            if !sent
                .iter()
                .any(|h| h.0.eq_ignore_ascii_case("authorization"))
            {
                let own = if foreign || first.login().is_none() {
                    &url
                } else {
                    first
                };
                sent.extend(self.credentials.headers(own, foreign)?);
            }
            let answer = self.send(&url, &sent)?;
            let (301..=303 | 307 | 308, Some(location)) =
                (answer.status, answer.header("location"))
            else {
                return Ok(answer);
            };
            let next = url.join(location).context("it redirects to a bad URL")?;
            if next.scheme != "https" && next.scheme != url.scheme {
                return Err(Failure::Refused(with_hint(
                    format!("it redirects to {next}, which is less secure"),
                    "if you trust that URL, name it directly",
                )));
            }
            url = next;
        }
        Err(limits::REDIRECTS.exceeded(bound).into())
    }

    fn send(&self, url: &Url, headers: &[(String, String)]) -> Result<Answer, Failure> {
        let agents = self.agents.get_or_init(|| Agents::new(self.timeout));
        if let (Some(problem), "https") = (&agents.bad_roots, url.scheme.as_str()) {
            return Err(with_hint(problem, "name a PEM file of certificates, or unset it").into());
        }
        let proxy = proxy::for_url(url)?;
        let mut request = match &proxy {
            None => agents.usual.get(url.full()),
            Some(proxy) if url.scheme == "https" => {
                let config = agents.usual.get(url.full()).config();
                config.proxy(Some(tunnel(proxy)?)).build()
            }
            Some(proxy) => {
                let target = format!("{}://{}/{}", proxy.scheme, proxy.authority, url.full());
                let request = agents.forwarding.get(target).header("host", &url.authority);
                match proxy.login() {
                    Some(login) => request.header("proxy-authorization", basic(login)),
                    None => request,
                }
            }
        };
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let response = request
            .call()
            .map_err(|error| match (self.classify(error), &proxy) {
                (Failure::Transient(error, wait), Some(proxy)) => {
                    let route = format!("through the proxy {}", proxy.authority);
                    Failure::Transient(error.context(route), wait)
                }
                (failure, _) => failure,
            })?;
        let (head, body) = response.into_parts();
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let headers = head
            .headers
            .iter()
            .map(|(k, v)| (k.to_string(), text(v.as_bytes())));
        Ok(Answer {
            status: head.status.as_u16(),
            url: url.clone(),
            headers: headers.collect(),
            body: Box::new(body.into_reader()),
        })
    }

    /// Words an error of connecting or reading, and says whether another try could help.
    pub fn classify(&self, error: ureq::Error) -> Failure {
        use ureq::Error as E;
        let transient = |error| Failure::Transient(error, Duration::ZERO);
        let insecure = |error: &dyn std::fmt::Display| {
            Failure::Refused(with_hint(
                format!("cannot set up TLS: {error}"),
                "if your network has its own certificate authority, name its PEM file in SSL_CERT_FILE",
            ))
        };
        match error {
            E::Timeout(_) => transient(with_hint(
                format!("the server was silent for {} s", self.timeout.as_secs()),
                format!("for a slow server, set {} higher", limits::TIMEOUT.variable),
            )),
            E::Rustls(error) => insecure(&error),
            E::Io(error) if error.get_ref().is_some_and(|e| e.is::<rustls::Error>()) => {
                insecure(&error)
            }
            E::Io(error) if error.kind() == ErrorKind::UnexpectedEof => transient(anyhow!(
                "the connection closed before the answer was complete"
            )),
            E::Io(error) => transient(error.into()),
            // ureq gives the proxy's status only as words.
            E::ConnectProxyFailed(reason) if reason.contains("responded 4") => {
                Failure::Refused(with_hint(reason, PROXY_LOGIN))
            }
            // ureq's messages for these would quote the URL or the header.
            E::BadUri(_) | E::Http(_) => Failure::Refused(with_hint(
                "the URL or a header has a character that HTTP forbids",
                "look for a line break or a space in the host name and in your token",
            )),
            error => transient(error.into()),
        }
    }
}

fn tunnel(proxy: &Url) -> Result<Proxy> {
    let protocol = ProxyProtocol::try_from(proxy.scheme.as_str())?;
    let host = proxy.authority.strip_suffix(&format!(":{}", proxy.port()));
    let host = host.unwrap_or(&proxy.authority);
    let mut builder = Proxy::builder(protocol).host(host).port(proxy.port());
    if let Some((user, password)) = proxy.login() {
        builder = builder.username(&user).password(&password);
    }
    Ok(builder.build()?)
}

/// `SSL_CERT_FILE` is read here because the platform's verifier honours it only on Linux.
fn roots() -> Result<RootCerts> {
    let Some(path) = variable("SSL_CERT_FILE") else {
        return Ok(RootCerts::PlatformVerifier);
    };
    let pem = (crate::limits::FILE_SIZE.read(path.as_ref())).context("cannot use SSL_CERT_FILE")?;
    let pem = crate::text::decode_lossy(&pem);
    let certificates = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let certificates: Vec<_> = certificates.collect();
    anyhow::ensure!(
        !certificates.is_empty(),
        "SSL_CERT_FILE {path} holds no certificate"
    );
    if cfg!(target_os = "linux") && variable("SSL_CERT_DIR").is_some() {
        return Ok(RootCerts::PlatformVerifier);
    }
    Ok(RootCerts::Specific(Arc::new(certificates)))
}

impl Agents {
    fn new(timeout: Duration) -> Self {
        let roots = roots();
        let bad_roots = roots.as_ref().err().map(|error| format!("{error:#}"));
        // The post-quantum provider, aws-lc, takes minutes to compile on first use.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(roots.unwrap_or(RootCerts::PlatformVerifier))
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("accel-repo/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections_per_host(8)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout))
            .build();
        let connector = DefaultConnector::new().chain(Forward(()));
        Self {
            usual: config.new_agent(),
            forwarding: Agent::with_parts(config, connector, DefaultResolver::default()),
            bad_roots,
        }
    }
}
