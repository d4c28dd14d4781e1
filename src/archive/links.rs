//! Decides what each kept link becomes, once every member is known.
//!
//! Targets are followed in the archive's own listing, with its root as `/`, and never on disk.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound;

use anyhow::{Context, Result};

use super::read::Tally;
use super::select::Selection;
use super::stage::Stage;
use crate::limits::{MEMBERS, NESTING};
use crate::path;
use crate::report::with_hint;

/// As many links as Linux follows in one path.
const HOPS: usize = 40;

#[derive(Clone)]
pub(super) enum Node {
    Folder,
    /// `ordinal` counts members up to the one that has the content.
    File {
        ordinal: usize,
        written: bool,
    },
    Symlink(Box<str>),
}

/// Every member by its path in the archive, kept or not.
pub(super) type Listing = BTreeMap<Box<str>, Node>;

#[derive(Default)]
pub(super) struct Outcome {
    /// For each member whose content is still needed, the places that need it.
    pub wanted: BTreeMap<usize, Vec<String>>,
    pub warnings: Vec<String>,
}

/// A member to bring into the output.
struct Job<'a> {
    member: &'a str,
    node: &'a Node,
    /// The path that it takes, before prefixes are applied: its own, or one under a link's.
    name: String,
}

struct Resolver<'a> {
    listing: &'a Listing,
    selection: &'a Selection<'a>,
    stage: &'a mut Stage,
    jobs: VecDeque<Job<'a>>,
    copies: Tally,
    /// Left-out folders, and the place of the link that each was copied to.
    restored: HashMap<String, String>,
    outcome: Outcome,
}

/// Creates the symlinks, and says which content has yet to be written.
pub(super) fn resolve(
    listing: &Listing,
    selection: &Selection,
    stage: &mut Stage,
) -> Result<Outcome> {
    let mut resolver = Resolver {
        listing,
        selection,
        stage,
        jobs: VecDeque::new(),
        copies: Tally::new(MEMBERS)?,
        restored: HashMap::new(),
        outcome: Outcome::default(),
    };
    for (member, node) in listing {
        if matches!(node, Node::Symlink(_) | Node::File { written: false, .. })
            && let Some(place) = selection.place(member)
        {
            resolver.stage.folder(path::parent(&place))?;
            let name = member.to_string();
            resolver.jobs.push_back(Job { member, node, name });
        }
    }
    while let Some(job) = resolver.jobs.pop_front() {
        let done = resolver.run(&job);
        done.with_context(|| format!("at member `{}`", job.member))?;
    }
    Ok(resolver.outcome)
}

impl<'a> Resolver<'a> {
    fn run(&mut self, job: &Job) -> Result<()> {
        let Some(place) = self.selection.place(&job.name) else {
            return Ok(());
        };
        match job.node {
            Node::Folder => self.stage.folder(&place)?,
            Node::File { ordinal, .. } => self.want(*ordinal, place),
            Node::Symlink(target) => self.link(job, place, target)?,
        }
        Ok(())
    }

    fn want(&mut self, ordinal: usize, place: String) {
        self.outcome.wanted.entry(ordinal).or_default().push(place);
    }

    fn link(&mut self, job: &Job, place: String, spelling: &str) -> Result<()> {
        let mut hops = 0;
        let mut reached = self.follow(job.member, spelling, &mut hops)?;
        // Pass over links that were left out, to something that stays or has content.
        while let Some(Node::Symlink(next)) = self.listing.get(reached.as_str())
            && self.selection.place(&reached).is_none()
        {
            reached = self.follow(&reached, next, &mut hops)?;
        }
        let inside = path::below(&self.selection.strip_prefix, &reached);
        let home = inside.map(|stripped| self.selection.output(stripped));
        let stays = match self.listing.get(reached.as_str()) {
            Some(&Node::File { ordinal, .. }) if self.selection.place(&reached).is_none() => {
                self.want(ordinal, place);
                return Ok(());
            }
            Some(Node::File { .. } | Node::Symlink(_)) => true,
            _ if self.under(&reached).next().is_none() => true,
            _ => home.as_ref().is_some_and(|home| self.stage.holds(home)),
        };
        match home {
            Some(home) if stays => self.stage.symlink(&place, &home, spelling),
            _ if stays || path::below(&reached, job.member).is_some() => {
                self.stray(&place, &reached, spelling)
            }
            _ => self.restore_folder(job, place, reached),
        }
    }

    /// Handles a link to something beyond the prefix that cannot be copied. It is pointed at the
    /// same path under the output, unless some other member is there.
    fn stray(&mut self, place: &str, reached: &str, spelling: &str) -> Result<()> {
        let prefix = &self.selection.strip_prefix;
        let namesake = path::join(prefix, reached);
        let taken =
            self.listing.contains_key(namesake.as_str()) || self.under(&namesake).next().is_some();
        // With a merged /usr, the namesake is the very file that was meant.
        let merged = prefix == "usr" && !reached.is_empty();
        let fate = match taken {
            true if merged => None,
            true => Some("is left out"),
            false => Some("dangles"),
        };
        self.outcome.warnings.extend(fate.map(|fate| {
            format!("the link `{place}` {fate}: its target `{spelling}` is outside `{prefix}`")
        }));
        if merged || !taken {
            self.stage
                .symlink(place, &self.selection.output(reached), "")?;
        }
        Ok(())
    }

    /// Puts the members of a left-out folder where the first link to it was.
    fn restore_folder(&mut self, link: &Job, place: String, folder: String) -> Result<()> {
        if let Some(copy) = self.restored.get(&folder) {
            return self.stage.symlink(&place, copy, "");
        }
        Tally::new(NESTING)?.fits(place.split('/').count() as u64)?;
        self.stage.folder(&place)?;
        for (member, node) in self.under(&folder) {
            self.copies.add(1)?;
            let name = path::join(&link.name, path::below(&folder, member).unwrap_or(member));
            self.jobs.push_back(Job { member, node, name });
        }
        self.restored.insert(folder, place);
        Ok(())
    }

    /// The members inside a folder.
    fn under(&self, folder: &str) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
        let start = if folder.is_empty() {
            String::new()
        } else {
            format!("{folder}/")
        };
        let from = (Bound::Excluded(start.as_str()), Bound::Unbounded);
        let members = self.listing.range::<str, _>(from);
        members
            .map(|(path, node)| (&**path, node))
            .take_while(move |(path, _)| path.starts_with(&start))
    }

    /// The member that a link names. Links on the way are followed, but not one at the end.
    fn follow(&self, link: &str, target: &str, hops: &mut usize) -> Result<String> {
        let mut at = path::parent(link).to_owned();
        let mut steps = Vec::new();
        let mut entering = Some(target);
        loop {
            if let Some(target) = entering.take() {
                *hops += 1;
                if *hops > HOPS {
                    return Err(with_hint("it is part of a loop of links", "exclude it"));
                }
                if target.starts_with('/') {
                    at.clear();
                }
                steps.extend(path::parts(target).rev());
            }
            match steps.pop() {
                None => return Ok(at),
                Some("..") if at.is_empty() => {
                    let message = format!("it links to `{target}`, which is outside the archive");
                    return Err(with_hint(message, "exclude it"));
                }
                Some("..") => at.truncate(path::parent(&at).len()),
                Some(step) => {
                    path::push(&mut at, step);
                    if let Some(Node::Symlink(next)) = self.listing.get(at.as_str())
                        && !steps.is_empty()
                    {
                        at.truncate(path::parent(&at).len());
                        entering = Some(next);
                    }
                }
            }
        }
    }
}
