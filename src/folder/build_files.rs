//! Makes CMake's and pkg-config's files name the folder that they are in.

use anyhow::Result;
use regex_lite::{NoExpand, Regex};

use super::Recipe;
use super::places::multiarch_folder;
use super::tree::Tree;
use crate::archive::names;
use crate::path::{below, join};

/// Each pattern's replacement, in which `{root}` is the way to the top of the folder.
struct Rewriter(Vec<(Regex, String)>);

impl Rewriter {
    fn new<'t>(pairs: impl IntoIterator<Item = (String, &'t str)>) -> Result<Self> {
        let compile = |(old, new): (String, &str)| Ok((Regex::new(&old)?, new.to_owned()));
        Ok(Self(pairs.into_iter().map(compile).collect::<Result<_>>()?))
    }

    /// `own_folder` is the variable in which such a file has the folder that it is in.
    fn rewrite(&self, tree: &mut Tree, place: &str, own_folder: &str) -> Result<()> {
        // A file that is not UTF-8 is no build file of an SDK's, so it stays as it is.
        let Ok(old) = String::from_utf8(crate::limits::FILE_SIZE.read(&tree.on_disk(place))?)
        else {
            return Ok(());
        };
        let root = format!("{own_folder}/{}", names::relative(place, ""));
        let mut text = old.clone();
        for (pattern, new) in &self.0 {
            let new = new.replace("{root}", &root);
            text = pattern.replace_all(&text, NoExpand(&new)).into_owned();
        }
        if text == old {
            Ok(())
        } else {
            tree.write(place, text)
        }
    }
}

/// Only Debian's own CMake searches the multiarch folder, so `lib/cmake` gets a file that includes each there.
fn add_forwarder(tree: &mut Tree, place: &str) -> Result<()> {
    let Some(rest) = multiarch_folder(place).and_then(|folder| below(folder, place)) else {
        return Ok(());
    };
    let forwarder = join("lib", rest);
    if !tree.is_free(&forwarder) {
        return Ok(());
    }
    let way = names::relative(&forwarder, place);
    tree.write(
        &forwarder,
        format!("include(\"${{CMAKE_CURRENT_LIST_DIR}}/{way}\")\n"),
    )
}

pub fn relocate(recipe: &Recipe, tree: &mut Tree) -> Result<()> {
    let multiarch = [(format!("lib/{}-linux-gnu", recipe.cpu.name()), "lib")];
    let installed =
        (recipe.layout.installed_in.iter()).map(|folder| (format!(r"{folder}\b"), "{root}"));
    let edits = recipe.layout.cmake_edits.iter();
    let edits = edits.map(|(old, new)| (regex_lite::escape(old), new.as_str()));
    let cmake = Rewriter::new(edits.chain(installed.clone()).chain(multiarch.clone()))?;
    let in_usr = [(r"=/usr\b".to_owned(), "={root}")];
    let pkg_config = Rewriter::new(installed.chain(in_usr).chain(multiarch))?;

    let places = tree
        .files()
        .filter(|place| place.ends_with(".cmake") || place.ends_with(".pc"));
    for place in Vec::from_iter(places.map(str::to_owned)) {
        if place.ends_with(".pc") {
            pkg_config.rewrite(tree, &place, "${pcfiledir}")?;
        } else {
            cmake.rewrite(tree, &place, "${CMAKE_CURRENT_LIST_DIR}")?;
            add_forwarder(tree, &place)?;
        }
    }
    Ok(())
}
