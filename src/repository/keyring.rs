//! Reading OpenPGP keys and signatures as people save them.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use pgp::composed::{Deserializable, SignedPublicKey};
use pgp::packet::{Packet, PacketParser, Signature};
use pgp::types::KeyDetails;

use crate::report::with_hint;
use crate::text;

const ARMOUR: &str = "-----BEGIN PGP ";

/// Public keys.
#[derive(Debug, Clone)]
pub struct Keyring {
    pub(super) keys: Vec<SignedPublicKey>,
}

impl Keyring {
    /// Reads binary or armoured keys, any number of them.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let export = "write the public key with `gpg --export`, with or without `--armor`";
        let keys = read_keys(bytes).map_err(|error| with_hint(format!("{error:#}"), export))?;
        Ok(Self { keys })
    }

    /// The fingerprints of the primary keys, in upper-case hex.
    pub fn fingerprints(&self) -> Vec<String> {
        self.keys.iter().map(fingerprint).collect()
    }
}

pub(super) fn fingerprint(key: &SignedPublicKey) -> String {
    text::hex(key.fingerprint().as_bytes()).to_uppercase()
}

fn read_keys(bytes: &[u8]) -> Result<Vec<SignedPublicKey>> {
    ensure!(
        bytes.get(8..12) != Some(b"KBXf"),
        "it is a GnuPG keybox, not an OpenPGP keyring"
    );
    let mut packets = read_packets(bytes)?;
    ensure!(
        !packets.iter().any(|p| matches!(p, Packet::SecretKey(_))),
        "it holds a secret key"
    );
    // GnuPG's own keyrings have these between the packets of a key.
    packets.retain(|packet| !matches!(packet, Packet::Trust(_)));
    let mut keys: Vec<SignedPublicKey> = Vec::new();
    for key in SignedPublicKey::from_packets(packets.into_iter().map(Ok).peekable()) {
        let key = key.context("it holds a damaged key")?;
        match (keys.iter_mut()).find(|known| known.fingerprint() == key.fingerprint()) {
            Some(known) => merge(known, key),
            None => keys.push(key),
        }
    }
    ensure!(!keys.is_empty(), "it holds no OpenPGP public key");
    Ok(keys)
}

/// Joins two copies of a key, so that a renewal or a revocation in either one counts.
fn merge(known: &mut SignedPublicKey, copy: SignedPublicKey) {
    let (details, more) = (&mut known.details, copy.details);
    (details.revocation_signatures).extend(more.revocation_signatures);
    details.direct_signatures.extend(more.direct_signatures);
    for user in more.users {
        match details.users.iter_mut().find(|u| u.id.id() == user.id.id()) {
            Some(same) => same.signatures.extend(user.signatures),
            None => details.users.push(user),
        }
    }
    for subkey in copy.public_subkeys {
        let mut subkeys = known.public_subkeys.iter_mut();
        match subkeys.find(|same| same.fingerprint() == subkey.fingerprint()) {
            Some(same) => same.signatures.extend(subkey.signatures),
            None => known.public_subkeys.push(subkey),
        }
    }
}

/// The signatures in a file such as `Release.gpg`.
pub fn read_signatures(bytes: &[u8]) -> Result<Vec<Signature>> {
    let signature = |packet| match packet {
        Packet::Signature(signature) => Some(signature),
        _ => None,
    };
    let packets = read_packets(bytes)?.into_iter();
    Ok(packets.filter_map(signature).collect())
}

/// Skips packets that cannot be read, as gpgv does: one key of a new kind must not spoil the rest.
fn read_packets(bytes: &[u8]) -> Result<Vec<Packet>> {
    let text = text::decode_lossy(bytes);
    let binary = if text.contains(ARMOUR) {
        dearmor(&text)?
    } else {
        bytes.to_vec()
    };
    let packets = PacketParser::new(&binary[..]).take(binary.len());
    Ok(packets.flatten().collect())
}

/// Decodes every armoured block, whatever its indentation and the text around it.
fn dearmor(text: &str) -> Result<Vec<u8>> {
    let mut binary = Vec::new();
    for block in text.split(ARMOUR).skip(1) {
        let Some((block, _)) = block.split_once("-----END PGP ") else {
            bail!("its armour is cut short");
        };
        let is_checksum = |line: &str| line.len() == 5 && line.starts_with('=');
        let lines = block.lines().skip(1).map(str::trim);
        let encoded: String = lines
            .filter(|line| !line.contains(':') && !is_checksum(line))
            .collect();
        base64::engine::general_purpose::STANDARD
            .decode_vec(encoded, &mut binary)
            .context("its armour is damaged")?;
    }
    Ok(binary)
}
