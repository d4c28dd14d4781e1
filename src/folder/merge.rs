//! Unpacks the artifacts side by side, and merges their files and links into one tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::choice::Taken;
use super::tree::{Entry, Tree};
use super::{GLIBC, Recipe};
use crate::archive::{self, Kind, Member};
use crate::model::contents::unversioned;
use crate::path::{base_name, join, parent, simplify};
use crate::report::with_hint;
use crate::runtime::{Part, layout};
use crate::{file, gpu, parallel};

/// Holds each artifact's files until they are moved to their places.
const STAGE: &str = ".accel-stage";
/// From this size on, an archive keeps every core busy and may take 400 MiB, so such ones go one by one.
const LARGE: u64 = 4 << 20;
const CLASH_REMEDY: &str = "take one of the packages out of `packages`, or name it in `exclude`";

fn unpack(recipe: &Recipe, taken: &Taken, archive: &Path, out: &Path) -> Result<Vec<Member>> {
    let is_taken = |path: &str| recipe.place(taken, path).is_some();
    let options = archive::Options {
        keep: Some(&is_taken),
        ..archive::Options::default()
    };
    let gpus = recipe.manifest.prune_to();
    let unpacked = if gpus.is_empty() {
        archive::unpack(archive, out, &options)
    } else {
        archive::unpack_thinned(archive, out, &options, &mut gpu::Pruner::new(gpus))
    };
    let name = &taken.artifact.name;
    Ok(unpacked.with_context(|| format!("in `{name}`"))?.members)
}

impl Recipe<'_> {
    fn place(&self, taken: &Taken, path: &str) -> Option<String> {
        taken.place(&self.places, self.gpus(), path)
    }

    /// Lower wins a place that two artifacts fill.
    fn rank(&self, index: usize) -> (bool, bool) {
        let taken = &self.taken[index];
        let is_root = self.plan.catalog.wanted.contains(&*taken.artifact.name);
        (!is_root, !taken.has_vendors_layout())
    }

    /// Refuses a second file for a place, unless it is the same, or the first has the better claim.
    fn settle_clash(&self, tree: &Tree, place: &str, index: usize, file: &Path) -> Result<()> {
        let name = &self.taken[index].artifact.name;
        let (message, is_settled) = match tree.entries.get(place) {
            Some(Entry::File {
                origin: Some((first, _)),
                ..
            }) => (
                format!(
                    "`{}` and `{name}` each have a different `{place}`",
                    self.taken[*first].artifact.name
                ),
                self.rank(*first) < self.rank(index)
                    || layout::is_documentation(place)
                    || file::same_bytes(&tree.on_disk(place), file)?,
            ),
            _ => (
                format!("`{place}` of `{name}` clashes with a folder or a file above it"),
                false,
            ),
        };
        ensure!(is_settled, with_hint(message, CLASH_REMEDY));
        Ok(())
    }

    /// The names that `ldconfig` and a `-dev` package would give each library.
    fn add_library_names(&self, tree: &mut Tree) -> Result<()> {
        let libraries = &self.plan.catalog.libraries;
        let mut claims: BTreeMap<(String, &str), Vec<String>> = BTreeMap::new();
        for taken in &self.taken {
            for library in &taken.contents.libraries {
                if let Some(place) = self.place(taken, &library.path)
                    && parent(&place) != GLIBC
                    && library.soname.starts_with("lib")
                {
                    let key = (parent(&place).to_owned(), library.soname.as_str());
                    claims.entry(key).or_default().push(place);
                }
            }
        }
        for ((folder, soname), places) in &claims {
            let (folder, soname, link) = (folder.as_str(), *soname, join(folder, soname));
            if tree.is_free(&link)
                && let Some(other) = file::first_different(places, |place| tree.on_disk(place))?
            {
                return Err(with_hint(
                    format!(
                        "`{}` and `{other}` differ, and no link says which is `{soname}`",
                        places[0]
                    ),
                    CLASH_REMEDY,
                ));
            }
            tree.link(&link, &places[0])?;
            let name = unversioned(soname);
            if ["lib", self.places.dependencies].contains(&folder)
                && libraries.resolve(&name) == Some(soname)
            {
                tree.link(&join(folder, &name), &link)?;
            }
        }
        Ok(())
    }

    /// The links of the SDK's table, and one to each folder that a generated library names.
    fn add_expected_links(&self, tree: &mut Tree) -> Result<()> {
        for (place, globs) in &self.layout.links {
            for glob in globs {
                if let Some(found) = tree.find(glob)? {
                    tree.link(place, &found)?;
                }
            }
        }
        for (_, part) in self.plan.parts() {
            let (place, package, path) = match part {
                Part::Headers {
                    path,
                    package,
                    folders,
                } if let Some(folder) = folders.first() => (path, *package, folder.as_str()),
                Part::Data { path, sources, .. } if let Some(source) = sources.first() => {
                    (path, source.package, source.path)
                }
                _ => continue,
            };
            let mut moved = self
                .taken
                .iter()
                .filter(|taken| !taken.has_vendors_layout());
            if let Some(taken) = moved.find(|taken| taken.artifact.name == package)
                && let Some(found) = self.place(taken, &join(&taken.artifact.strip_prefix, path))
            {
                tree.link(place, &found)?;
            }
        }
        Ok(())
    }
}

/// Adds links in rounds, since one may lead through another. Those that would dangle stay out.
fn add_links(tree: &mut Tree, mut links: Vec<(String, String)>) -> Result<()> {
    loop {
        let (count, mut waiting) = (links.len(), Vec::new());
        for (place, to) in links {
            if !tree.link(&place, &to)? {
                waiting.push((place, to));
            }
        }
        if waiting.len() == count {
            return Ok(());
        }
        links = waiting;
    }
}

pub fn merge(recipe: &Recipe, root: &Path, archives: &[PathBuf]) -> Result<Tree> {
    let stage = |index: usize| root.join(STAGE).join(index.to_string());
    let is_large = |index: &usize| {
        archives[*index]
            .metadata()
            .is_ok_and(|file| file.len() >= LARGE)
    };
    let lanes: [Vec<usize>; 2] = (0..archives.len()).partition(is_large).into();
    let unpacked = parallel::map_on(lanes.len(), &lanes, |lane| {
        let one = |&index: &usize| {
            Ok((
                index,
                unpack(
                    recipe,
                    &recipe.taken[index],
                    &archives[index],
                    &stage(index),
                )?,
            ))
        };
        lane.iter().map(one).collect::<Result<Vec<_>>>()
    });
    let mut unpacked = unpacked.into_iter().collect::<Result<Vec<_>>>()?.concat();
    unpacked.sort_by_key(|(index, _)| (recipe.rank(*index), *index));

    let (mut tree, mut placed, mut links) = (Tree::new(root), BTreeMap::new(), Vec::new());
    for (index, members) in unpacked {
        let taken = &recipe.taken[index];
        for Member {
            path,
            kind,
            executable,
            ..
        } in members
        {
            let Some(place) = recipe.place(taken, &path) else {
                continue;
            };
            let file = stage(index).join(&path);
            if let Kind::Symlink(target) = kind {
                links.push((place, taken, simplify(&join(parent(&path), &target))));
            } else if tree.is_free(&place) {
                let origin = Some((index, path.clone()));
                tree.adopt(
                    &file,
                    &place,
                    Entry::File {
                        is_executable: executable,
                        origin,
                    },
                )?;
                placed.insert(path, place);
            } else {
                recipe.settle_clash(&tree, &place, index, &file)?;
            }
        }
    }
    fs_err::remove_dir_all(root.join(STAGE))?;

    // A link may lead into another package, whose library has perhaps moved.
    let mut ways = Vec::new();
    for (place, taken, target) in links {
        let ends = [
            placed.get(&target).cloned(),
            recipe.places.of(&taken.artifact.strip_prefix, &target),
            Some(recipe.places.of_dependency(base_name(&target))),
        ];
        ways.extend(ends.into_iter().flatten().map(|to| (place.clone(), to)));
    }
    add_links(&mut tree, ways.clone())?;
    recipe.add_library_names(&mut tree)?;
    recipe.add_expected_links(&mut tree)?;
    add_links(&mut tree, ways)?;
    Ok(tree)
}
