//! Decides which layer holds each file.
//!
//! Layers of equal size would all change whenever a file came or went. Here the largest pieces get
//! a layer each, so such a change leaves most layers as they were.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsStr;

use super::Copies;

/// A file of at least this size is kept out of the base layer.
const LARGE: u64 = 4 << 20;

/// What may get a layer of its own.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
enum Piece<'a> {
    LargeFile(&'a OsStr),
    KernelsFor(&'a str),
}

fn piece<'a>(copies: &Copies<'a>) -> Option<Piece<'a>> {
    let first = copies[0];
    match &first.gpu {
        Some(target) => Some(Piece::KernelsFor(target)),
        None => (first.size >= LARGE).then_some(Piece::LargeFile(&first.path)),
    }
}

/// Makes `count` layers, which must be at least one: the base, the pieces that must share a layer,
/// and then one piece a layer. Equal files stay together, since a hard link cannot leave its layer.
pub(super) fn into_layers(files: Vec<Copies<'_>>, count: usize) -> Vec<Vec<Copies<'_>>> {
    let mut sizes: BTreeMap<Piece, u64> = BTreeMap::new();
    for copies in &files {
        if let Some(piece) = piece(copies) {
            *sizes.entry(piece).or_default() += copies[0].size;
        }
    }
    let mut alone = Vec::from_iter(sizes.keys().copied());
    let mut lowest_alone = 1;
    if alone.len() >= count {
        alone.sort_by_key(|piece| Reverse(sizes[piece]));
        alone.truncate(count.saturating_sub(2));
        // By name, so that two pieces do not swap layers when one outgrows the other.
        alone.sort();
        lowest_alone = 2;
    }

    let mut layers = vec![Vec::new(); count];
    for copies in files {
        let index = piece(&copies).map_or(0, |piece| match alone.binary_search(&piece) {
            Ok(place) => lowest_alone + place,
            Err(_) => 1.min(count - 1),
        });
        layers[index].push(copies);
    }
    layers
}
