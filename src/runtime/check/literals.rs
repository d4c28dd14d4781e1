//! The names of libraries among a file's string literals.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result};
use memchr::memmem;

use crate::elf::Image;
use crate::model::Rules;
use crate::model::rules::StemPattern;
use crate::parallel;
use crate::runtime::loader::file::File;
use crate::runtime::loader::tree::{Id, Tree};
use crate::runtime::mentions::{self, NAME_MAX};

/// Compilers split a `std::string`'s literal, and keep only this much of it in one piece.
const PIECE: usize = 16;
/// One large library can hold most of a folder's literals, so threads share a file above this size.
const BYTES_A_SHARE: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Literals<'a> {
    /// Whole strings that look like another library's name.
    pub names: BTreeSet<String>,
    /// The stems in this file's rules that it mentions, and whether it cannot work without each.
    pub known: BTreeSet<(&'a StemPattern, bool)>,
    /// The file calls `dlopen` itself, not a shim that may change the name.
    pub is_direct: bool,
}

/// Reads the subjects' literals on every core. Those of other files are read when they are loaded.
pub(super) fn read_literals<'a>(
    tree: &Tree,
    rules: &'a Rules,
) -> Result<HashMap<Id, Rc<Literals<'a>>>> {
    let shares_of = |id: Id| {
        let shares = (tree[id].size / BYTES_A_SHARE).clamp(1, 8) as usize;
        (0..shares).map(move |share| (id, (share, shares)))
    };
    let mut work: Vec<_> = tree.subjects().flat_map(shares_of).collect();
    work.sort_by_key(|(id, _)| Reverse(tree[*id].size));
    let parts = parallel::map(&work, |&(id, share)| {
        Literals::read(&tree[id], rules, share)
    });
    let mut all: HashMap<Id, Literals> = HashMap::new();
    for ((id, _), part) in work.into_iter().zip(parts) {
        let part = part.with_context(|| format!("cannot read {}", tree[id].path))?;
        let whole = all.entry(id).or_default();
        whole.names.extend(part.names);
        whole.known.extend(part.known);
        whole.is_direct = part.is_direct;
    }
    Ok(all
        .into_iter()
        .map(|(id, literals)| (id, Rc::new(literals)))
        .collect())
}

impl<'a> Literals<'a> {
    pub fn read(file: &File, rules: &'a Rules, share: (usize, usize)) -> Result<Self> {
        let patterns = Vec::from_iter(rules.opened_by(file.stem()));
        let mut openers = file
            .loadable
            .imports()
            .filter(|import| import.name.ends_with(b"dlopen"))
            .peekable();
        let mut literals = Self::default();
        if patterns.is_empty() && openers.peek().is_none() {
            return Ok(literals);
        }
        literals.is_direct = openers.any(|import| import.name == b"dlopen");
        Image::open(&file.on_disk)?.visit_literals(NAME_MAX as u64 + 1, share, |bytes| {
            let names = mentions::library_names(bytes).filter(|mention| mention.ends_string);
            literals
                .names
                .extend(names.map(|mention| mention.name.to_owned()));
            literals.known.extend(
                patterns
                    .iter()
                    .filter(|(pattern, _)| is_spelled(bytes, pattern)),
            );
        })?;
        Ok(literals)
    }

    pub fn mentions_any(&self) -> bool {
        !self.names.is_empty() || !self.known.is_empty()
    }
}

fn is_spelled(bytes: &[u8], pattern: &StemPattern) -> bool {
    let forms = match pattern.prefix() {
        Some(start) => vec![start.to_owned()],
        None => vec![format!("{pattern}.so"), format!("{pattern}\0")],
    };
    let mut pieces = forms
        .iter()
        .map(|form| &form.as_bytes()[..form.len().min(PIECE)]);
    pieces.any(|piece| memmem::find(bytes, piece).is_some())
}
