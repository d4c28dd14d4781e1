//! Finds the files that have the same bytes, and reads as little as it can to do so.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::{Copies, Member};

/// Most files of one size differ within this many bytes.
const HEAD: u64 = 4096;

/// Groups members by content. Each group keeps the members' order.
pub(super) fn group(members: &[Member]) -> Result<Vec<Copies<'_>>> {
    let groups = refine(vec![members.iter().collect()], |member| Ok(member.size))?;
    let groups = refine(groups, |member| digest(member, HEAD))?;
    refine(groups, |member| match member.size > HEAD {
        true => digest(member, member.size).map(Some),
        false => Ok(None),
    })
}

/// Splits each group by a key. A member that is already alone needs none.
fn refine<'a, Key: Ord>(
    groups: Vec<Copies<'a>>,
    key: impl Fn(&Member) -> io::Result<Key>,
) -> Result<Vec<Copies<'a>>> {
    let mut refined = Vec::new();
    for group in groups {
        if group.len() == 1 {
            refined.push(group);
            continue;
        }
        let mut by_key: BTreeMap<Key, Copies> = BTreeMap::new();
        for member in group {
            let key =
                key(member).with_context(|| format!("cannot read {}", member.source.display()))?;
            by_key.entry(key).or_default().push(member);
        }
        refined.extend(by_key.into_values());
    }
    Ok(refined)
}

/// The hash of a member's first `length` bytes.
fn digest(member: &Member, length: u64) -> io::Result<[u8; 32]> {
    let file = File::open(&member.source)?.take(length);
    let mut reader = BufReader::with_capacity(length.min(1 << 17) as usize, file);
    let mut hasher = Sha256::new();
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.finalize().into());
        }
        hasher.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
}
