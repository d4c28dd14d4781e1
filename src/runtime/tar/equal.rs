//! Finds the files that have the same bytes, and reads as little as it can to do so.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result};
use sha2::Sha256;

use super::{Copies, Member};
use crate::parallel;

/// Most files of one size differ within this many bytes.
const HEAD: u64 = 4096;

/// ext4 gives a file at most 65,000 names, and ext3 32,000.
const MOST_LINKS: usize = 30_000;

/// Groups members by content. Each group keeps the members' order.
pub(super) fn group(members: &[Member]) -> Result<Vec<Copies<'_>>> {
    let groups = split(members.iter().map(|member| (member.size, member)));
    let groups = refine(groups, |_| Some(HEAD))?;
    let groups = refine(groups, |size| (size > HEAD).then_some(size))?;
    Ok((groups.iter().flat_map(|group| group.chunks(MOST_LINKS)))
        .map(<[_]>::to_vec)
        .collect())
}

fn split<'a, Key: Ord>(members: impl Iterator<Item = (Key, &'a Member)>) -> Vec<Copies<'a>> {
    let mut by_key: BTreeMap<Key, Copies> = BTreeMap::new();
    for (key, member) in members {
        by_key.entry(key).or_default().push(member);
    }
    by_key.into_values().collect()
}

/// Splits each group by its members' first bytes. `length` says how many, from the members' size.
fn refine(groups: Vec<Copies>, length: fn(u64) -> Option<u64>) -> Result<Vec<Copies>> {
    let refined = parallel::map(&groups, |group| -> Result<Vec<Copies>> {
        // A member that is already alone need not be read.
        let Some(length) = length(group[0].size).filter(|_| group.len() > 1) else {
            return Ok(vec![group.clone()]);
        };
        let mut hashed = Vec::new();
        for &member in group {
            let context = || format!("cannot read {}", member.source.display());
            hashed.push((digest(member, length).with_context(context)?, member));
        }
        Ok(split(hashed.into_iter()))
    });
    Ok(refined.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The hash of a member's first `length` bytes.
fn digest(member: &Member, length: u64) -> io::Result<String> {
    Ok(crate::file::hash::<Sha256>(File::open(&member.source)?.take(length))?.0)
}
