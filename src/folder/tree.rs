//! The folder while it is made. Its files and links are listed here, so no step walks the disk.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::ops::Bound;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use glob::Pattern;

use crate::archive::names;
use crate::file;
use crate::path::{GLOB_OPTIONS, below, join, lineage, parent};

/// As many links as Linux follows in one path.
const HOPS: usize = 40;

pub enum Entry {
    File {
        is_executable: bool,
        /// The index of its artifact in the recipe, and its path there. A generated file has none.
        origin: Option<(usize, String)>,
    },
    /// Holds the place that it leads to.
    Link(String),
}

pub struct Tree {
    root: PathBuf,
    pub entries: BTreeMap<String, Entry>,
    pub warnings: Vec<String>,
}

impl Tree {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            entries: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    pub fn on_disk(&self, place: &str) -> PathBuf {
        self.root.join(place)
    }

    /// The places of the files and links in a folder, at any depth.
    pub fn under<'t>(&'t self, folder: &str) -> impl Iterator<Item = &'t str> + use<'t> {
        let start = format!("{folder}/");
        let from = (Bound::Excluded(start.as_str()), Bound::Unbounded);
        let places = self.entries.range::<str, _>(from);
        (places.map(|(place, _)| place.as_str())).take_while(move |place| place.starts_with(&start))
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        let files = (self.entries.iter()).filter(|(_, entry)| matches!(entry, Entry::File { .. }));
        files.map(|(place, _)| place.as_str())
    }

    /// The file or folder that a place is or leads to.
    pub fn resolve(&self, place: &str) -> Option<String> {
        let mut place = place.to_owned();
        for _ in 0..HOPS {
            let next = lineage(&place).find_map(|start| match self.entries.get(start)? {
                Entry::Link(to) => Some(join(to, below(start, &place)?)),
                Entry::File { .. } => None,
            });
            match next {
                Some(next) => place = next,
                None => return self.is_taken(&place).then_some(place),
            }
        }
        None
    }

    pub fn has(&self, place: &str) -> bool {
        self.resolve(place).is_some()
    }

    fn is_taken(&self, place: &str) -> bool {
        self.entries.contains_key(place) || self.under(place).next().is_some()
    }

    /// Whether something can be written at a place, and not through a link.
    pub fn is_free(&self, place: &str) -> bool {
        !self.is_taken(place) && !lineage(place).any(|start| self.entries.contains_key(start))
    }

    /// The last file or folder that a glob matches, and so the highest of several versions.
    pub fn find(&self, glob: &str) -> Result<Option<String>> {
        let (pattern, depth) = (Pattern::new(glob)?, glob.matches('/').count());
        let starts = (self.entries.keys().rev()).filter_map(|place| lineage(place).nth(depth));
        let mut found = starts.filter(|start| pattern.matches_with(start, GLOB_OPTIONS));
        Ok(found.next().map(str::to_owned))
    }

    /// Moves a file in.
    pub fn adopt(&mut self, file: &Path, place: &str, entry: Entry) -> Result<()> {
        file::make_parent(self.on_disk(place))?;
        fs::rename(file, self.on_disk(place))?;
        self.entries.insert(place.to_owned(), entry);
        Ok(())
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        match self.entries.remove(from) {
            Some(entry) => self.adopt(&self.on_disk(from), to, entry),
            None => Ok(()),
        }
    }

    pub fn remove(&mut self, place: &str) -> Result<()> {
        if self.entries.remove(place).is_some() {
            fs::remove_file(self.on_disk(place))?;
            // A folder that still holds something refuses.
            for folder in Vec::from_iter(lineage(parent(place))).into_iter().rev() {
                let _ = (!folder.is_empty()).then(|| fs::remove_dir(self.on_disk(folder)));
            }
        }
        Ok(())
    }

    /// Writes a file, in place of any file or link of that name. One that starts with `#!` is executable.
    pub fn write(&mut self, place: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.remove(place)?;
        anyhow::ensure!(
            self.is_free(place),
            "cannot write `{place}`, since a package has a folder of that name, or a link or file above it"
        );
        let is_executable = bytes.as_ref().starts_with(b"#!");
        file::write_output(self.on_disk(place), bytes)?;
        if is_executable {
            fs::set_permissions(self.on_disk(place), Permissions::from_mode(0o755))?;
        }
        let origin = None;
        (self.entries).insert(
            place.to_owned(),
            Entry::File {
                is_executable,
                origin,
            },
        );
        Ok(())
    }

    /// Adds a relative link, unless its place is taken, or it would dangle or lead to a folder above
    /// itself, on which Bazel's `glob` fails. Returns whether it did.
    pub fn link(&mut self, place: &str, to: &str) -> Result<bool> {
        let is_sound = |reached: String| below(&reached, place).is_none();
        if !self.is_free(place) || !self.resolve(to).is_some_and(is_sound) {
            return Ok(false);
        }
        file::make_parent(self.on_disk(place))?;
        fs::os::unix::fs::symlink(names::relative(place, to), self.on_disk(place))?;
        (self.entries).insert(place.to_owned(), Entry::Link(to.to_owned()));
        Ok(true)
    }

    pub fn remove_dangling_links(&mut self) -> Result<()> {
        let dangling = self.entries.keys().filter(|place| !self.has(place));
        (Vec::from_iter(dangling.cloned()).iter()).try_for_each(|place| self.remove(place))
    }
}
