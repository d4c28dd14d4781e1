//! Holds the folder to the check. A vendor's package also has tests and helpers that need more than
//! it depends on. Those are left out, and only what a build uses can fail the check.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Recipe;
use super::programs::wrapped;
use super::tree::Tree;
use crate::hip::sources::program_at;
use crate::model::allow::FindingKind;
use crate::path::parent;
use crate::report;
use crate::runtime::check::{Options, check};
use crate::runtime::layout;

/// The place under which users know a file: that of its script, if it has one.
fn public_place<'t>(tree: &'t Tree, place: &'t str) -> &'t str {
    let mut beside = tree.under(parent(place));
    beside
        .find(|other| wrapped(other) == place)
        .unwrap_or(place)
}

fn is_essential(recipe: &Recipe, place: &str) -> bool {
    let catalog = &recipe.plan.catalog;
    ["lib", recipe.places.dependencies].contains(&parent(place))
        || program_at(place).is_some()
        || layout::data_root(catalog.rules, place).is_some()
        || recipe.plan.programs.contains(place)
}

pub fn prove(recipe: &Recipe, tree: &mut Tree) -> Result<()> {
    let mut options = Options::for_lock(Some(recipe.lock.clone()))?;
    // The ceilings are for what is shipped, and the folder's programs have the lock's own glibc.
    (options.max_glibc, options.max_glibcxx) = (None, None);
    (options.cpu, options.is_part) = (Some(recipe.cpu), true);
    let mut reasons = String::new();
    loop {
        let verdict = check(&tree.on_disk(""), &options)?;
        let mut spare = BTreeMap::new();
        for finding in &verdict.findings {
            let Some(file) = tree
                .resolve(&finding.file)
                .filter(|file| tree.entries.contains_key(file))
            else {
                continue;
            };
            let public = public_place(tree, &file).to_owned();
            // A link in another folder gives its file another `$ORIGIN`, so the fault may be the link's alone.
            if parent(&file) != parent(&finding.file) && tree.entries.contains_key(&finding.file) {
                spare
                    .entry(finding.file.clone())
                    .or_insert((finding.file.clone(), finding));
            } else if !is_essential(recipe, &public) {
                spare.entry(public).or_insert((file, finding));
            }
        }
        if spare.is_empty() {
            let warning = format!(
                "the SDK folder leaves out these, which would not load. To keep one, lock again or add the package that it needs.{reasons}"
            );
            tree.warnings
                .extend((!reasons.is_empty()).then_some(warning));
            if verdict.ok || recipe.manifest.runtime.check_on_build == Some(false) {
                return Ok(());
            }
            return (verdict.conclude_build("SDK folder"))
                .inspect_err(|_| tree.warnings.iter().for_each(report::warn));
        }
        for (public, (file, finding)) in spare {
            tree.remove(&file)?;
            tree.remove(&public)?;
            // Nobody misses a file for another CPU.
            if finding.kind != FindingKind::WrongCpu {
                reasons += &format!("\n  {public} ({}: {})", finding.kind, finding.need);
            }
        }
        tree.remove_dangling_links()?;
    }
}
