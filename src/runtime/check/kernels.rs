//! Whether each chosen GPU has its kernels: in a library's data folder, in packs, or in the file itself.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::checker::Checker;
use super::data::{reads, shown_folder};
use super::setting::Setting;
use super::verdict::{Finding, Kind};
use crate::elf::Image;
use crate::gpu::{self, Gfx};
use crate::model::rules::Data;
use crate::parallel;
use crate::path::{base_name, join, parent, simplify};
use crate::report::Problem;
use crate::runtime::loader::file::File;
use crate::runtime::loader::tree::Id;

fn serve(files: &[String], target: Gfx) -> bool {
    files.iter().any(|path| target.is_served_by(path))
}

/// The kernels that are lacking, before it is settled which of them can be done without.
#[derive(Default)]
struct Gaps {
    /// Each with its library, unless it concerns a folder of packs.
    certain: Vec<(Option<Id>, Finding)>,
    doubtful: Vec<Finding>,
}

impl<'a> Checker<'a> {
    pub(super) fn check_kernels(&mut self) -> Result<()> {
        let Setting { tree, options, .. } = self.setting;
        if options.gpu_targets.is_empty() {
            return Ok(());
        }
        let loaded = self.needs.keys().copied();
        let files: Vec<Id> = loaded
            .filter(|id| tree.is_one_file || tree[*id].is_subject)
            .collect();
        let mut gaps = Gaps::default();
        let packless = self.check_packs(&files, &mut gaps)?;
        for &id in &files {
            for rule in options
                .rules
                .data
                .iter()
                .filter(|rule| rule.kernels && reads(rule, &tree[id]))
            {
                self.check_kernel_files(id, rule, &packless, &mut gaps)?;
            }
        }
        self.check_embedded(&files, &packless, &mut gaps)?;

        let has_kernels = |stem: &str, target: &str| {
            let is_it = |id: &Id| tree[*id].stem() == stem;
            files.iter().any(is_it)
                && !gaps
                    .certain
                    .iter()
                    .any(|(id, gap)| id.as_ref().is_some_and(is_it) && gap.need == target)
        };
        for (id, gap) in &gaps.certain {
            let mut rules = options
                .rules
                .data
                .iter()
                .filter(|rule| id.is_some_and(|id| reads(rule, &tree[id])));
            let fallback = (rules.find_map(|rule| rule.fallback.as_ref()))
                .filter(|stem| has_kernels(stem, &gap.need))
                .map(|stem| format!("{stem} uses its own on that GPU"));
            let is_optional = |id: &Id| {
                options
                    .rules
                    .are_kernels_optional(tree[*id].stem(), &gap.need)
            };
            let rare = (id.filter(is_optional))
                .map(|_| "it is built for few GPUs, and loads without them".to_owned());
            match fallback.or(rare) {
                Some(excuse) => self.hints.insert(Finding {
                    message: format!("{}; {excuse}", gap.message),
                    ..gap.clone()
                }),
                None => self.findings.insert(gap.clone()),
            };
        }
        self.hints.extend(gaps.doubtful);
        Ok(())
    }

    /// The rules for packs, which hold the kernels of several libraries.
    fn pack_rules(&self) -> impl Iterator<Item = &'a Data> + use<'a> {
        (self.setting.options.rules.data.iter()).filter(|rule| rule.kernels && rule.by.is_empty())
    }

    /// Returns each folder of packs that has none at all for a target, with that target.
    fn check_packs(&self, files: &[Id], gaps: &mut Gaps) -> Result<BTreeSet<(String, Gfx)>> {
        let setting = self.setting;
        let mut packless = BTreeSet::new();
        // Which packs a lone library reads is known only from its rule.
        let libraries = files
            .iter()
            .map(|id| &setting.tree[*id])
            .filter(|_| !setting.tree.is_one_file);
        let one_a_folder: BTreeMap<_, &File> = libraries.map(|file| (file.folder, file)).collect();
        for (rule, library) in self
            .pack_rules()
            .flat_map(|rule| one_a_folder.values().map(move |library| (rule, library)))
        {
            let (folder, packs) = (
                shown_folder(rule, library),
                setting.data_files(rule, library)?,
            );
            let families: BTreeSet<&str> = packs
                .iter()
                .filter_map(|path| base_name(path).split('_').next())
                .collect();
            for &target in &setting.options.gpu_targets {
                let gap = |what: &str| {
                    Finding::new(
                        Kind::MissingKernels,
                        folder.trim_end_matches('/'),
                        target.name(),
                        format!("has no {what}kernels for {target} in {folder}"),
                    )
                };
                if !packs.is_empty() && !serve(&packs, target) {
                    packless.insert((folder.clone(), target));
                    gaps.certain.push((
                        None,
                        gap("").supplied_by(setting.kernel_supplier(rule, target, &packs)),
                    ));
                    continue;
                }
                // Vendors build some families for few GPUs, and some compile what is missing.
                let lacks = |family: &&&str| {
                    !packs.iter().any(|path| {
                        base_name(path).starts_with(**family) && target.is_served_by(path)
                    })
                };
                gaps.doubtful.extend(
                    families
                        .iter()
                        .filter(lacks)
                        .map(|family| gap(&format!("`{family}` "))),
                );
            }
        }
        Ok(packless)
    }

    fn check_kernel_files(
        &self,
        id: Id,
        rule: &'a Data,
        packless: &BTreeSet<(String, Gfx)>,
        gaps: &mut Gaps,
    ) -> Result<()> {
        let (setting, library) = (self.setting, &self.setting.tree[id]);
        let (mut source, mut files) = (rule, setting.data_files(rule, library)?);
        // The library's own packs may take the place of its folder.
        for pack_rule in self.pack_rules() {
            let mut packs = setting.data_files(pack_rule, library)?;
            packs.retain(|path| {
                rule.pack
                    .as_ref()
                    .is_some_and(|start| base_name(path).starts_with(start))
            });
            if !packs.is_empty()
                && !files
                    .iter()
                    .any(|path| gpu::targets_of(path).next().is_some())
            {
                (source, files) = (pack_rule, packs);
            }
        }
        let folder = shown_folder(source, library);
        for &target in setting
            .options
            .gpu_targets
            .iter()
            .filter(|target| !serve(&files, **target))
        {
            if !packless.contains(&(folder.clone(), target)) {
                let message = format!("has no kernels for {target} in {folder}");
                let gap = Finding::new(Kind::MissingKernels, &library.path, target.name(), message);
                gaps.certain.push((
                    Some(id),
                    gap.supplied_by(setting.kernel_supplier(source, target, &files)),
                ));
            }
        }
        Ok(())
    }

    /// `packs` are the paths that the library names, of which one must exist.
    fn check_named_packs(
        &self,
        id: Id,
        packs: &[String],
        packless: &BTreeSet<(String, Gfx)>,
        gaps: &mut Gaps,
    ) -> Result<()> {
        let (setting, library) = (self.setting, &self.setting.tree[id]);
        let Some((first, rule)) = packs.first().zip(self.pack_rules().next()) else {
            return Ok(());
        };
        let folder = setting.tree.folders.on_disk(library.folder);
        for &target in &setting.options.gpu_targets {
            let exists = |pack: &String| match base_name(pack).split_once(gpu::ANY_GPU) {
                None => folder.join(pack).is_file(),
                Some((start, _)) => {
                    let files = folder
                        .join(parent(pack))
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten();
                    let mut names = files.filter_map(|file| file.file_name().into_string().ok());
                    names.any(|name| name.starts_with(start) && target.is_served_by(&name))
                }
            };
            let shown = simplify(&join(
                parent(&library.path),
                &first.replace(gpu::ANY_GPU, &target),
            ));
            let is_reported = packless.contains(&(format!("{}/", parent(&shown)), target))
                || gaps
                    .certain
                    .iter()
                    .any(|(other, gap)| *other == Some(id) && gap.need == target.name());
            if !is_reported && !packs.iter().any(exists) {
                let message = format!("has no kernels for {target}, since {shown} is absent");
                let gap = Finding::new(Kind::MissingKernels, &library.path, target.name(), message);
                let supplier = setting.kernel_supplier(rule, target, &[]);
                let is_whole_folder_absent = setting.data_files(rule, library)?.is_empty();
                gaps.certain.push((
                    Some(id),
                    gap.supplied_by(supplier.filter(|_| is_whole_folder_absent)),
                ));
            }
        }
        Ok(())
    }

    fn check_embedded(
        &mut self,
        files: &[Id],
        packless: &BTreeSet<(String, Gfx)>,
        gaps: &mut Gaps,
    ) -> Result<()> {
        let Setting { tree, options, .. } = self.setting;
        let read = |id: &Id| {
            let image = Image::open(&tree[*id].on_disk)?;
            anyhow::Ok((
                gpu::embedded_targets(&image, &options.gpu_targets)?,
                gpu::packs(&image)?,
            ))
        };
        for (&id, embedded) in files.iter().zip(parallel::map(files, read)) {
            let (embedded, packs) = embedded.unwrap_or_else(|error| {
                let message = format!(
                    "has GPU code that cannot be read: {}",
                    Problem::of(&error).message
                );
                self.findings
                    .insert(Finding::new(Kind::Unreadable, &tree[id].path, "", message));
                Default::default()
            });
            self.check_named_packs(id, &packs, packless, gaps)?;
            for target in options
                .gpu_targets
                .iter()
                .filter(|target| !embedded.is_empty() && !target.runs_any(&embedded))
            {
                let list = Vec::from_iter(embedded.iter().map(String::as_str)).join(", ");
                let mut gap = Finding::new(
                    Kind::MissingKernels,
                    &tree[id].path,
                    target.name(),
                    format!("has no embedded code for {target}, only for {list}"),
                );
                match target
                    .substitute()
                    .filter(|other| embedded.contains(*other))
                {
                    Some(other) => {
                        gap.message += &format!(
                            "; only some builds of the runtime load {other}'s in its place"
                        );
                        gaps.doubtful.push(gap);
                    }
                    None => gaps.certain.push((Some(id), gap)),
                }
            }
        }
        Ok(())
    }
}
