//! Which proxy a URL goes through, by the variables that curl reads.

use std::net::IpAddr;

use anyhow::Result;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

use super::url::{Url, in_domain, split_port};
use crate::report::with_hint;

fn either_case(name: &str) -> Option<String> {
    super::variable(name).or_else(|| super::variable(&name.to_ascii_uppercase()))
}

pub fn for_url(url: &Url) -> Result<Option<Url>> {
    let names = [&format!("{}_proxy", url.scheme), "all_proxy"];
    let Some((name, value)) = names.iter().find_map(|n| Some((n, either_case(n)?))) else {
        return Ok(None);
    };
    let exempt = either_case("no_proxy")
        .unwrap_or_default()
        .to_ascii_lowercase();
    if exempt.split([',', ' ']).any(|entry| exempts(entry, url)) {
        return Ok(None);
    }
    let scheme = if value.contains("://") { "" } else { "http://" };
    match Url::parse(&format!("{scheme}{value}")) {
        Ok(proxy) if proxy.scheme != "file" => Ok(Some(proxy)),
        _ => Err(with_hint(
            format!("{} does not name an HTTP proxy", name.to_ascii_uppercase()),
            "write http://HOST:PORT, with any USER:PASSWORD@ percent-encoded; SOCKS is not supported",
        )),
    }
}

/// Whether one entry of `NO_PROXY` covers the URL.
pub fn exempts(entry: &str, url: &Url) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        let (differing, bits) = match (network.parse(), url.host().parse(), bits.parse()) {
            (Ok(IpAddr::V4(a)), Ok(IpAddr::V4(b)), Ok(bits)) => {
                ((a.to_bits() ^ b.to_bits()).leading_zeros(), bits)
            }
            (Ok(IpAddr::V6(a)), Ok(IpAddr::V6(b)), Ok(bits)) => {
                ((a.to_bits() ^ b.to_bits()).leading_zeros(), bits)
            }
            _ => return false,
        };
        return differing >= bits;
    }
    let (host, port) = split_port(entry);
    let domain = host.trim_start_matches(['*', '.']);
    (entry == "*" || (!domain.is_empty() && in_domain(url.host(), domain)))
        && port.is_none_or(|port| port.parse() == Ok(url.port()))
}

/// Turns `GET /http://…` into the `GET http://…` that a proxy expects for plain HTTP.
///
/// `ureq` would ask for a tunnel instead, which most proxies grant only to port 443.
#[derive(Debug)]
pub struct Forward<T>(pub T);

impl<T: Transport> Connector<T> for Forward<()> {
    type Out = Forward<T>;

    fn connect(
        &self,
        _: &ConnectionDetails,
        inner: Option<T>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(inner.map(Forward))
    }
}

impl<T: Transport> Transport for Forward<T> {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let output = &mut self.0.buffers().output()[..amount];
        if !output.starts_with(b"GET /http://") {
            return self.0.transmit_output(amount, timeout);
        }
        output.copy_within("GET /".len().., "GET ".len());
        self.0.transmit_output(amount - 1, timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.0.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_entries() {
        for (entry, url, expected) in [
            ("*", "http://a.test", true),
            ("", "http://a.test.", false),
            ("a.test", "http://x.a.test", true),
            (".a.test", "http://a.test", true),
            ("*.a.test", "http://x.a.test", true),
            ("a.test", "http://xa.test", false),
            ("a.test:443", "https://a.test", true),
            ("a.test:443", "http://a.test", false),
            ("192.0.2.0/25", "http://192.0.2.127", true),
            ("192.0.2.0/25", "http://192.0.2.128", false),
            ("::1", "http://[::1]:8", true),
            ("2001:db8::/32", "http://[2001:db8::5]", true),
        ] {
            let found = exempts(entry, &Url::parse(url).unwrap());
            assert_eq!(found, expected, "{entry} {url}");
        }
    }
}
