//! Which OpenPGP signatures on a release file count. The rules are apt's; `pgp` does the maths.

use anyhow::{Result, bail};
use pgp::composed::{SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp};

use super::keyring::{Keyring, fingerprint};
use crate::report::with_hint;
use crate::text::hex;

/// What a source's release file must be signed by.
#[derive(Debug, Clone)]
pub enum Trust {
    /// No signature is checked. Indexes are still checked against the release file, if there is one.
    Unsigned,
    Signed {
        keyring: Keyring,
        /// The primary keys that count, in upper-case hex. Empty allows the whole keyring.
        fingerprints: Vec<String>,
    },
}

/// The primary key behind the first signature that counts. Signatures by other keys are passed
/// over, but one that a known key did not make spoils them all.
pub fn verify(
    keyring: &Keyring,
    allowed: &[String],
    signatures: &[Signature],
    data: &[u8],
) -> Result<String> {
    let mut accepted = None;
    let mut faults = Vec::new();
    for signature in signatures {
        let Some(signer) = Signer::find(keyring, signature) else {
            let issuer = issuer(signature);
            faults.push(format!("key {issuer} is not in the keyring"));
            continue;
        };
        let name = fingerprint(signer.key);
        if is_weak(signature) {
            faults.push(format!(
                "key {name} signed with a weak digest, such as SHA-1"
            ));
        } else if !signer.made(signature, data) {
            return Err(with_hint(
                format!("the signature by key {name} does not match the file"),
                "the file was damaged or altered; try again, or use another mirror",
            ));
        } else if !allowed.is_empty() && !allowed.contains(&name) {
            let allowed = allowed.join(" or ");
            faults.push(format!("key {name} is not the pinned key, {allowed}"));
        } else if accepted.is_none() {
            match signer.check(signature) {
                Ok(()) => accepted = Some(name),
                Err(fault) => faults.push(format!("key {name} {fault}")),
            }
        }
    }
    accepted.ok_or_else(|| {
        let faults: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
        with_hint(
            format!("it has no signature that can be trusted{faults}"),
            format!(
                "get the publisher's current key from a place that you trust; the keyring holds {}",
                keyring.fingerprints().join(", ")
            ),
        )
    })
}

fn issuer(signature: &Signature) -> String {
    let (fingerprints, ids) = (signature.issuer_fingerprint(), signature.issuer_key_id());
    match (fingerprints.first(), ids.first()) {
        (Some(fingerprint), _) => hex(fingerprint.as_bytes()).to_uppercase(),
        (None, Some(id)) => hex(id.as_ref()).to_uppercase(),
        (None, None) => "(unnamed)".to_owned(),
    }
}

fn is_weak(signature: &Signature) -> bool {
    use HashAlgorithm::{Md5, Ripemd160, Sha1};
    matches!(signature.hash_alg(), Some(Md5 | Sha1 | Ripemd160))
}

fn names_key(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn newest<'a>(signatures: impl IntoIterator<Item = &'a Signature>) -> Option<&'a Signature> {
    let created = |signature: &&Signature| signature.created().map(Timestamp::as_secs);
    signatures.into_iter().max_by_key(created)
}

fn key_lifetime(binding: &Signature) -> Option<u32> {
    binding.key_expiration_time()?.as_secs()
}

fn has_ended(start: Timestamp, lifetime: Option<u32>) -> bool {
    let end = lifetime.map(|seconds| u64::from(start.as_secs()) + u64::from(seconds));
    end.is_some_and(|end| end <= u64::from(Timestamp::now().as_secs()))
}

/// Keys from before there were flags may do anything.
fn may_sign(binding: &Signature) -> bool {
    binding.key_flags().sign() || binding.key_flags() == KeyFlags::default()
}

/// The key, or subkey, that a signature says it is from.
struct Signer<'a> {
    key: &'a SignedPublicKey,
    subkey: Option<&'a SignedPublicSubKey>,
}

impl<'a> Signer<'a> {
    fn find(keyring: &'a Keyring, signature: &Signature) -> Option<Self> {
        keyring.keys.iter().find_map(|key| {
            let mut subkeys = key.public_subkeys.iter();
            let subkey = subkeys.find(|subkey| names_key(signature, &subkey.key));
            (subkey.is_some() || names_key(signature, key)).then_some(Self { key, subkey })
        })
    }

    fn made(&self, signature: &Signature, data: &[u8]) -> bool {
        match self.subkey {
            Some(subkey) => signature.verify(&subkey.key, data).is_ok(),
            None => signature.verify(&self.key.primary_key, data).is_ok(),
        }
    }

    /// Whether the key is in force and entitled to sign. A fault is worded to follow "key X".
    fn check(&self, signature: &Signature) -> Result<()> {
        let primary = &self.key.primary_key;
        let mut revocations = self.key.details.revocation_signatures.iter();
        if revocations.any(|revocation| revocation.verify_key(primary).is_ok()) {
            bail!("is revoked");
        }
        let bindings = self.self_signatures();
        if bindings.is_empty() {
            bail!("has no valid self-signature");
        }
        let expiry = newest((bindings.iter().copied()).filter(|b| key_lifetime(b).is_some()));
        if has_ended(primary.created_at(), expiry.and_then(key_lifetime)) {
            bail!("has expired");
        }
        let flags = newest((bindings.into_iter()).filter(|b| b.key_flags() != KeyFlags::default()));
        let born = match self.subkey {
            Some(subkey) => self.check_subkey(subkey).map(|()| subkey.created_at())?,
            None if flags.is_none_or(may_sign) => primary.created_at(),
            None => bail!("is not meant for signing"),
        };
        let Some(signed) = (signature.created()).filter(|at| at.as_secs() >= born.as_secs()) else {
            bail!("is newer than its signature");
        };
        let lifetime = signature.signature_expiration_time();
        if has_ended(signed, lifetime.and_then(|lifetime| lifetime.as_secs())) {
            bail!("made a signature that has expired");
        }
        Ok(())
    }

    /// The newest self-signature on the key itself, and on each user ID that is not revoked.
    fn self_signatures(&self) -> Vec<&'a Signature> {
        let (primary, details) = (&self.key.primary_key, &self.key.details);
        let on_users = details.users.iter().filter_map(|user| {
            let is_valid =
                |s: &&Signature| (s.verify_certification(primary, Tag::UserId, &user.id)).is_ok();
            newest(user.signatures.iter().filter(is_valid))
                .filter(|signature| signature.typ() != Some(SignatureType::CertRevocation))
        });
        let direct = details.direct_signatures.iter();
        let direct = newest(direct.filter(|signature| signature.verify_key(primary).is_ok()));
        on_users.chain(direct).collect()
    }

    fn check_subkey(&self, subkey: &SignedPublicSubKey) -> Result<()> {
        let primary = &self.key.primary_key;
        let (bindings, revocations): (Vec<_>, Vec<_>) = (subkey.signatures.iter())
            .filter(|s| s.verify_subkey_binding(primary, &subkey.key).is_ok())
            .partition(|s| s.typ() == Some(SignatureType::SubkeyBinding));
        if !revocations.is_empty() {
            bail!("signed with a subkey that is revoked");
        }
        // The subkey must claim the primary key in turn, or anyone could adopt it.
        let is_mutual = |binding: &&Signature| {
            let back = binding.embedded_signature();
            back.is_some_and(|s| s.verify_primary_key_binding(&subkey.key, primary).is_ok())
        };
        let Some(binding) = newest(bindings).filter(is_mutual).filter(|b| may_sign(b)) else {
            bail!("signed with a subkey that is not bound to it for signing");
        };
        if has_ended(subkey.created_at(), key_lifetime(binding)) {
            bail!("signed with a subkey that has expired");
        }
        Ok(())
    }
}
