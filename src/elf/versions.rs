//! Symbol versions: those that a file defines, and those that it needs of others.

use anyhow::{Result, ensure};
use object::pod::bytes_of;
use object::{LittleEndian as LE, elf};

use super::image::{Image, damaged, size};

/// The version index of a symbol that has no version.
pub(super) const UNVERSIONED: u16 = 1;
/// Marks a definition that only a reference to its version can reach.
pub(super) const HIDDEN: u16 = 0x8000;

/// Names are offsets into the string table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Version {
    pub index: u16,
    pub name: u32,
    pub flags: elf::VersionFlags,
    pub hash: u32,
}

/// The versions that are needed of one library.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Need {
    pub file: u32,
    pub versions: Vec<Version>,
}

/// Follows linked records, noting how far they reach.
struct Walk<'a> {
    image: &'a Image,
    end: u64,
    visited: u32,
}

impl<'a> Walk<'a> {
    fn new(image: &'a Image, start: u64) -> Self {
        Self {
            image,
            end: start,
            visited: 0,
        }
    }

    /// The records of one list with their addresses. As in the loader, links count, not totals.
    fn list<T: object::Pod>(&mut self, mut at: u64, next: fn(&T) -> u32) -> Result<Vec<(u64, T)>> {
        let mut all = Vec::new();
        loop {
            // A version's index has fifteen bits.
            self.visited += 1;
            ensure!(self.visited < 1 << 17, damaged("it has too many versions"));
            let record = self.image.load::<T>(at, 1, "the symbol versions")?[0];
            self.end = self.end.max(at + size::<T>());
            all.push((at, record));
            match next(&record) {
                0 => return Ok(all),
                step => at += u64::from(step),
            }
        }
    }
}

/// DT_VERNEED, and its size.
pub(super) fn read_needs(image: &Image, start: u64) -> Result<(Vec<Need>, u64)> {
    let mut walk = Walk::new(image, start);
    let mut needs = Vec::new();
    for (at, need) in walk.list(start, |need: &elf::Verneed<LE>| need.vn_next.get(LE))? {
        let first = at + u64::from(need.vn_aux.get(LE));
        let list = walk.list(first, |aux: &elf::Vernaux<LE>| aux.vna_next.get(LE))?;
        let versions = list.iter().map(|(_, aux)| Version {
            index: aux.vna_other.get(LE).0,
            name: aux.vna_name.get(LE),
            flags: aux.vna_flags.get(LE),
            hash: aux.vna_hash.get(LE),
        });
        needs.push(Need {
            file: need.vn_file.get(LE),
            versions: versions.collect(),
        });
    }
    Ok((needs, walk.end - start))
}

/// DT_VERDEF, and its size.
pub(super) fn read_definitions(image: &Image, start: u64) -> Result<(Vec<Version>, u64)> {
    let mut walk = Walk::new(image, start);
    let mut versions = Vec::new();
    for (at, def) in walk.list(start, |def: &elf::Verdef<LE>| def.vd_next.get(LE))? {
        let first = at + u64::from(def.vd_aux.get(LE));
        let names = walk.list(first, |aux: &elf::Verdaux<LE>| aux.vda_next.get(LE))?;
        versions.push(Version {
            index: def.vd_ndx.get(LE).0,
            name: names[0].1.vda_name.get(LE),
            flags: def.vd_flags.get(LE),
            hash: def.vd_hash.get(LE),
        });
    }
    Ok((versions, walk.end - start))
}

pub(super) fn encode_needs(needs: &[Need]) -> Vec<u8> {
    const RECORD: u32 = size::<elf::Verneed<LE>>() as u32;
    let link = |index: usize, count: usize, step: u32| if index + 1 < count { step } else { 0 };
    let mut bytes = Vec::new();
    for (index, need) in needs.iter().enumerate() {
        let count = need.versions.len();
        bytes.extend(bytes_of(&elf::Verneed::<LE> {
            vn_version: elf::VER_NEED_CURRENT.into(),
            vn_cnt: (count as u16).into(),
            vn_file: need.file.into(),
            vn_aux: RECORD.into(),
            vn_next: link(index, needs.len(), RECORD * (1 + count as u32)).into(),
        }));
        for (index, version) in need.versions.iter().enumerate() {
            bytes.extend(bytes_of(&elf::Vernaux::<LE> {
                vna_hash: version.hash.into(),
                vna_flags: version.flags.into(),
                vna_other: elf::VersionIndex(version.index).into(),
                vna_name: version.name.into(),
                vna_next: link(index, count, RECORD).into(),
            }));
        }
    }
    bytes
}
