//! The two hash tables through which the loader finds symbols.

use anyhow::{Result, ensure};
use object::elf::{gnu_hash, hash};

use super::image::{Image, Segment, damaged};

fn words(image: &Image, address: u64, count: u64, what: &str) -> Result<Vec<u32>> {
    let bytes = image.load::<u8>(address, count * 4, what)?;
    let (words, _) = bytes.as_chunks();
    Ok(words.iter().map(|word| u32::from_le_bytes(*word)).collect())
}

fn encode(parts: &[&[u32]]) -> Vec<u8> {
    let words = parts.iter().copied().flatten();
    words.flat_map(|word| word.to_le_bytes()).collect()
}

/// DT_HASH.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Sysv {
    buckets: Vec<u32>,
    chains: Vec<u32>,
}

impl Sysv {
    pub fn read(image: &Image, address: u64) -> Result<Self> {
        const WHAT: &str = "the hash table";
        let counts = words(image, address, 2, WHAT)?;
        let (buckets, chains) = (u64::from(counts[0]), u64::from(counts[1]));
        Ok(Self {
            buckets: words(image, address + 8, buckets, WHAT)?,
            chains: words(image, address + 8 + 4 * buckets, chains, WHAT)?,
        })
    }

    /// A table for these symbols, the first of which is the null symbol.
    pub fn new(buckets: usize, names: &[&[u8]]) -> Self {
        let mut buckets = vec![0; buckets.max(1)];
        let mut chains = vec![0; names.len()];
        for (index, name) in names.iter().enumerate().skip(1) {
            let bucket = hash(name) as usize % buckets.len();
            chains[index] = std::mem::replace(&mut buckets[bucket], index as u32);
        }
        Self { buckets, chains }
    }

    pub fn rebuild(&mut self, names: &[&[u8]]) {
        *self = Self::new(self.buckets.len(), names);
    }

    pub fn symbol_count(&self) -> usize {
        self.chains.len()
    }

    pub fn encode(&self) -> Vec<u8> {
        let counts = [self.buckets.len() as u32, self.chains.len() as u32];
        encode(&[&counts, &self.buckets, &self.chains])
    }

    /// Whether `accept` takes any of the symbols that may be called `name`.
    pub fn any(&self, name: &[u8], accept: impl FnMut(usize) -> bool) -> bool {
        let bucket = (hash(name) as usize).checked_rem(self.buckets.len());
        let first = bucket.map(|bucket| self.buckets[bucket] as usize);
        std::iter::successors(first, |at| self.chains.get(*at).map(|next| *next as usize))
            .take_while(|at| *at != 0)
            .take(self.chains.len())
            .any(accept)
    }
}

/// DT_GNU_HASH. It covers the symbols from `first` on, which must be sorted by bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Gnu {
    pub first: usize,
    shift: u32,
    /// 64-bit words, each as its low half and then its high half.
    bloom: Vec<u32>,
    buckets: Vec<u32>,
    chains: Vec<u32>,
}

impl Gnu {
    pub fn read(image: &Image, address: u64) -> Result<Self> {
        const WHAT: &str = "the GNU hash table";
        let head = words(image, address, 4, WHAT)?;
        let (bucket_count, first, bloom_count) = (u64::from(head[0]), head[1], u64::from(head[2]));
        let bloom = words(image, address + 16, 2 * bloom_count, WHAT)?;
        let buckets = words(image, address + 16 + 8 * bloom_count, bucket_count, WHAT)?;
        let start = address + 16 + 8 * bloom_count + 4 * bucket_count;
        let mut chains = Vec::new();
        // The table does not state its length: it ends with the chain that starts last.
        if let Some(&last) = buckets.iter().max().filter(|last| **last != 0) {
            ensure!(
                last >= first && first > 0 && bloom_count.is_power_of_two(),
                damaged("its GNU hash table is inconsistent")
            );
            chains = words(image, start, u64::from(last - first) + 1, WHAT)?;
            while chains.last().is_some_and(|word| word & 1 == 0) {
                let next = start + 4 * chains.len() as u64;
                let rest = Segment::locate(&image.segments, next).unwrap_or(0..0);
                let count = ((rest.end - rest.start) / 4).clamp(1, 64);
                let more = words(image, next, count, WHAT)?;
                let end = more.iter().position(|word| word & 1 == 1);
                chains.extend(&more[..end.map_or(more.len(), |end| end + 1)]);
                image.within_limit(4 * chains.len() as u64)?;
            }
        }
        Ok(Self {
            first: first as usize,
            shift: head[3],
            bloom,
            buckets,
            chains,
        })
    }

    /// `None` if no symbol is hashed, for then linkers put anything in `first`.
    pub fn symbol_count(&self) -> Option<usize> {
        (!self.chains.is_empty()).then_some(self.first + self.chains.len())
    }

    pub fn covers(&self, symbol: usize) -> bool {
        (self.first..self.first + self.chains.len()).contains(&symbol)
    }

    pub fn bucket(&self, name: &[u8]) -> usize {
        gnu_hash(name) as usize % self.buckets.len()
    }

    /// The half-word and mask of the two filter bits of a hash.
    fn bloom_bits(&self, hash: u32) -> [(usize, u32); 2] {
        let word = (hash as usize / 64) % (self.bloom.len() / 2);
        [hash, hash.wrapping_shr(self.shift)]
            .map(|bit| (2 * word + (bit as usize / 32) % 2, 1 << (bit % 32)))
    }

    /// Refills the table, at the same size, from the names of all symbols.
    pub fn rebuild(&mut self, names: &[&[u8]]) {
        self.bloom.fill(0);
        self.buckets.fill(0);
        let hashed = &names[self.first..];
        for (index, name) in hashed.iter().enumerate() {
            let (hash, bucket) = (gnu_hash(name), self.bucket(name));
            for (half, mask) in self.bloom_bits(hash) {
                self.bloom[half] |= mask;
            }
            if self.buckets[bucket] == 0 {
                self.buckets[bucket] = (self.first + index) as u32;
            }
            let next = hashed.get(index + 1).map(|next| self.bucket(next));
            self.chains[index] = hash & !1 | u32::from(next != Some(bucket));
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let counts = [self.buckets.len(), self.first, self.bloom.len() / 2].map(|n| n as u32);
        let shift = [self.shift];
        encode(&[&counts, &shift, &self.bloom, &self.buckets, &self.chains])
    }

    /// Whether `accept` takes any of the symbols whose name has this [`gnu_hash`].
    pub fn any(&self, hash: u32, mut accept: impl FnMut(usize) -> bool) -> bool {
        let is_clear = |(half, mask): &(usize, u32)| self.bloom[*half] & mask == 0;
        if self.chains.is_empty() || self.bloom_bits(hash).iter().any(is_clear) {
            return false;
        }
        let head = self.buckets[hash as usize % self.buckets.len()] as usize;
        let Some(start) = head.checked_sub(self.first) else {
            return false;
        };
        for (index, word) in (head..).zip(&self.chains[start..]) {
            if word | 1 == hash | 1 && accept(index) {
                return true;
            }
            if word & 1 == 1 {
                break;
            }
        }
        false
    }
}
