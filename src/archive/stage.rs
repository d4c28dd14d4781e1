//! The one place that writes members to disk.
//!
//! They go into a private, empty folder. Every folder in it was made here and no name is opened
//! twice, so nothing is ever written through a link.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::holes::HoleWriter;
use super::publish::{Workspace, create_folder};
use super::read::{Content, Tally};
use super::thin::{GapsNeeded, Thinning};
use super::{Kind, Member, names};
use crate::limits::MEMBERS;
use crate::path;
use crate::report::with_hint;

/// An output in the making. Dropping it leaves nothing behind.
pub(crate) struct Stage {
    workspace: Workspace,
    folders: HashSet<String>,
    /// Files and symlinks by path. The path inside each member is filled in at the end.
    written: BTreeMap<String, Member>,
    /// Counts folders that no member names and copies made for links, too.
    created: Tally,
}

impl Stage {
    pub fn new(out: &Path) -> Result<Self> {
        Ok(Self {
            created: Tally::new(MEMBERS)?,
            workspace: Workspace::new(out)?,
            folders: HashSet::new(),
            written: BTreeMap::new(),
        })
    }

    pub(super) fn holds(&self, path: &str) -> bool {
        path.is_empty() || self.written.contains_key(path) || self.folders.contains(path)
    }

    pub fn folder(&mut self, path: &str) -> Result<()> {
        if path.is_empty() || self.folders.contains(path) {
            return Ok(());
        }
        for folder in path::lineage(path) {
            if !self.folders.contains(folder) {
                ensure!(!self.written.contains_key(folder), two_kinds(folder));
                self.created.add(1)?;
                let made = create_folder(&self.workspace.tree.join(folder));
                made.map_err(|error| cannot_write(folder, error))?;
                self.folders.insert(folder.to_owned());
            }
        }
        Ok(())
    }

    /// Writes a file, in place of any earlier file or link of that name.
    pub fn file(&mut self, path: &str, executable: bool, content: &mut dyn BufRead) -> Result<()> {
        let mut file = self.create(path, executable)?;
        let failed = |error| cannot_write(path, error);
        while let data @ [_, ..] = content.fill_buf()? {
            let count = data.len();
            file.write(data).map_err(failed)?;
            content.consume(count);
        }
        let size = file.finish().map_err(failed)?;
        self.record(path, Kind::File, size, executable);
        Ok(())
    }

    /// As [`Stage::file`], but the thinner sees the content, may skip parts, and then rewrites the file.
    pub(super) fn thinned_file(
        &mut self,
        path: &str,
        member: &Member,
        content: &mut dyn Content,
        thinning: &mut Thinning,
    ) -> Result<()> {
        let mut file = self.create(path, member.executable)?;
        let failed = |error| cannot_write(path, error);
        let mut gaps = Vec::new();
        while let data @ [_, ..] = content.fill_buf()? {
            let count = data.len();
            let wanted = thinning.thinner.next_wanted(file.position(), data);
            file.write(data).map_err(failed)?;
            content.consume(count);
            let gap = file.position()..wanted.min(member.size);
            if thinning.leaves_gaps && !gap.is_empty() {
                content.skip(gap.end - gap.start)?;
                file.skip(gap.end - gap.start);
                gaps.push(gap);
            }
        }
        file.finish().map_err(failed)?;
        let place = self.workspace.tree.join(path);
        ensure!(thinning.thinner.finish(&place, &gaps)?, GapsNeeded);
        let size = place.metadata().map_err(failed)?.len();
        self.record(path, Kind::File, size, member.executable);
        Ok(())
    }

    fn create(&mut self, path: &str, executable: bool) -> Result<HoleWriter> {
        self.make_way(path)?;
        let mut options = File::options();
        options.write(true).create_new(true);
        options.mode(if executable { 0o755 } else { 0o644 });
        let file = options.open(self.workspace.tree.join(path));
        file.map(HoleWriter::new)
            .map_err(|error| cannot_write(path, error))
    }

    /// Gives a file that is already written a second name.
    pub(super) fn hard_link(&mut self, path: &str, original: &str) -> Result<()> {
        let file = self.written.get(original);
        let file = file.filter(|member| member.kind == Kind::File);
        let &Member {
            size, executable, ..
        } = file.ok_or_else(|| anyhow!("`{path}` links to `{original}`, which is not a file"))?;
        self.make_way(path)?;
        let [from, to] = [original, path].map(|path| self.workspace.tree.join(path));
        match fs::hard_link(&from, &to) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(error),
            // Some file systems have no hard links, or allow a file only so many.
            Err(_) => fs::copy(from, to).map(drop),
            linked => linked,
        }
        .map_err(|error| cannot_write(path, error))?;
        self.record(path, Kind::File, size, executable);
        Ok(())
    }

    /// Links `path` to another place in the output.
    ///
    /// The link climbs only through real folders and then only descends, so that no mix of such
    /// links, from this archive or another, leads out.
    pub(super) fn symlink(&mut self, path: &str, place: &str, spelling: &str) -> Result<()> {
        self.make_way(path)?;
        let target = match names::follow_plainly(path, spelling) {
            Some(reached) if reached == place => spelling.to_owned(),
            _ => names::relative(path, place),
        };
        let made = std::os::unix::fs::symlink(&target, self.workspace.tree.join(path));
        made.map_err(|error| cannot_write(path, error))?;
        self.record(path, Kind::Symlink(target), 0, false);
        Ok(())
    }

    /// Removes a file or link, if there is one.
    pub(super) fn remove(&mut self, path: &str) -> Result<()> {
        if self.written.remove(path).is_some() {
            let removed = fs::remove_file(self.workspace.tree.join(path));
            removed.map_err(|error| cannot_write(path, error))?;
        }
        Ok(())
    }

    /// Moves everything into the output, and lists its files and symlinks.
    pub fn publish(self) -> Result<Vec<Member>> {
        self.workspace.publish()?;
        let members = self.written.into_iter();
        Ok(members
            .map(|(path, rest)| Member { path, ..rest })
            .collect())
    }

    fn make_way(&mut self, path: &str) -> Result<()> {
        ensure!(!self.folders.contains(path), two_kinds(path));
        self.folder(path::parent(path))?;
        self.created.add(1)?;
        self.remove(path)
    }

    fn record(&mut self, path: &str, kind: Kind, size: u64, executable: bool) {
        let member = Member {
            path: String::new(),
            kind,
            size,
            executable,
        };
        self.written.insert(path.to_owned(), member);
    }
}

fn two_kinds(path: &str) -> anyhow::Error {
    with_hint(
        format!("the archive has `{path}` both as a folder and as a file or link"),
        "nothing is written through a link; exclude that path, or pack the archive again",
    )
}

fn cannot_write(path: &str, error: io::Error) -> anyhow::Error {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, QuotaExceeded, StorageFull};
    let message = format!("cannot write `{path}`: {error}");
    let hint = match error.kind() {
        StorageFull | QuotaExceeded => "free some space, or unpack to another disk",
        AlreadyExists => {
            "another member's name differs only by case or accents, and this file system takes \
             them for one; exclude either, or unpack to a case-sensitive disk"
        }
        InvalidFilename => "this file system cannot hold that name; exclude it",
        _ => return anyhow!(message),
    };
    with_hint(message, hint)
}
