//! Unpacks in one pass, and a second only if a kept link needs a member that was left out.

use std::collections::BTreeMap;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::links::{self, Listing, Node};
use super::read::Content;
use super::select::Selection;
use super::stage::Stage;
use super::thin::Thinning;
use super::{Kind, Member, Options, Unpacked, read};

pub(super) fn run(archive: &Path, out: &Path, options: &Options) -> Result<Unpacked> {
    run_with(archive, out, options, None)
}

pub(super) fn run_with(
    archive: &Path,
    out: &Path,
    options: &Options,
    mut thinning: Option<Thinning>,
) -> Result<Unpacked> {
    let selection = Selection::new(options)?;
    read::open(archive)?;
    let mut stage = Stage::new(out)?;
    let mut listing = Listing::new();
    let mut ordinals = 0..;
    let warning = read::members(archive, &mut |member, content| {
        let ordinal = ordinals.next().unwrap_or_default();
        let node = take(
            member,
            ordinal,
            content,
            &listing,
            &selection,
            &mut stage,
            &mut thinning,
        )?;
        listing.insert(member.path.as_str().into(), node);
        Ok(())
    })?;
    let mut warnings = selection.review(listing.keys().map(|path| &**path))?;
    let links = links::resolve(&listing, &selection, &mut stage)?;
    drop(listing);
    fetch(archive, links.wanted, &mut stage)?;
    warnings.extend(warning.into_iter().chain(links.warnings));
    let members = stage.publish()?;
    Ok(Unpacked { members, warnings })
}

/// Writes a member if it is kept and its content is at hand. Symlinks wait for the end.
fn take(
    member: &Member,
    ordinal: usize,
    content: &mut dyn Content,
    listing: &Listing,
    selection: &Selection,
    stage: &mut Stage,
    thinning: &mut Option<Thinning>,
) -> Result<Node> {
    let place = selection.place(&member.path);
    let written = place.is_some();
    let (node, original) = match &member.kind {
        Kind::Directory => (Node::Folder, None),
        Kind::File => (Node::File { ordinal, written }, None),
        Kind::Symlink(target) => {
            ensure!(!target.is_empty(), "it is a link to nothing");
            (Node::Symlink(target.as_str().into()), None)
        }
        Kind::HardLink(target) => match listing.get(target.as_str()) {
            None | Some(Node::Folder) => {
                bail!("it is a hard link to `{target}`, which is not an earlier file")
            }
            // tar stores a file that is named twice as a link to itself.
            Some(node) if *target == member.path => return Ok(node.clone()),
            Some(&Node::File {
                ordinal,
                written: true,
            }) => (Node::File { ordinal, written }, selection.place(target)),
            Some(node) => (node.clone(), None),
        },
    };
    match (place, &member.kind, original) {
        (None, ..) => {}
        (Some(place), Kind::Directory, _) => stage.folder(&place)?,
        (Some(place), Kind::File, _) => match thinning {
            Some(thinning) => stage.thinned_file(&place, member, content, thinning)?,
            None => stage.file(&place, member.executable, content)?,
        },
        (Some(place), _, Some(original)) => stage.hard_link(&place, &original)?,
        (Some(place), ..) => stage.remove(&place)?,
    }
    Ok(node)
}

/// Reads the archive again for the members in `wanted`, and writes each at all of its places.
fn fetch(
    archive: &Path,
    mut wanted: BTreeMap<usize, Vec<String>>,
    stage: &mut Stage,
) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let mut ordinals = 0..;
    read::members(archive, &mut |member, content| {
        let places = ordinals.next().and_then(|ordinal| wanted.remove(&ordinal));
        if let Some([first, others @ ..]) = places.as_deref() {
            stage.file(first, member.executable, content)?;
            for other in others {
                stage.hard_link(other, first)?;
            }
        }
        Ok(())
    })?;
    ensure!(wanted.is_empty(), "it changed while it was being read");
    Ok(())
}
