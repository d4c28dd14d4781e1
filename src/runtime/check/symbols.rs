//! Binds a file's imports, as the loader does under `LD_BIND_NOW`.

use super::link::Linker;
use super::verdict::{Finding, Kind};
use crate::elf::{Export, Import, VersionNeed};
use crate::runtime::host::{Age, Definition, is_python, may_be_of_newer_python};
use crate::runtime::loader::process::Resolution;
use crate::runtime::loader::tree::Id;
use crate::text::quoted;

impl<'a> Linker<'_, 'a> {
    pub(super) fn check_symbols(&mut self) {
        if self.file.loadable.uses_own_static_tls() {
            self.link.static_tls.insert(self.id);
        }
        let mut left_to_host = Vec::new();
        for import in self.file.loadable.imports() {
            if let Some(version) = import.version {
                if self.skipped.contains(&(version.library, version.name)) {
                    continue;
                }
                self.check_unversioned_provider(&import, &version);
            }
            if (import.is_weak && !import.uses_static_tls && !self.file.is_program)
                || self.bind(&import)
            {
                continue;
            }
            let is_pythons = import.version.is_none()
                && self.process.program.is_none()
                && (is_python(import.name) || may_be_of_newer_python(import.name, &self.file.path));
            let is_settled =
                (import.is_weak || is_pythons) && !self.setting.is_defined_anywhere(&import);
            self.link.depends_on_process |= !is_settled;
            match import.version {
                _ if import.is_weak => {}
                None if is_pythons => self.link.uses_python = true,
                // A missing library is a finding already, and explains it.
                None if self.scope.lacks_a_library => {}
                None if !self.scope.unknown.is_empty() => left_to_host.push(import.name),
                _ => self.report_unbound(&import),
            }
        }
        if let Some(first) = left_to_host
            .iter()
            .min()
            .map(|name| String::from_utf8_lossy(name))
        {
            let (count, libraries) = (left_to_host.len(), quoted(&self.scope.unknown));
            let message = format!(
                "leaves {count} of its symbols, such as `{first}`, to the host's {libraries}"
            );
            self.link.hints.push(Finding::new(
                Kind::MissingSymbol,
                &self.file.path,
                &first,
                message,
            ));
        }
    }

    /// Whether anything in the scope defines it.
    fn bind(&mut self, import: &Import) -> bool {
        // The usual import from the host is settled without asking any file.
        if import
            .version
            .is_some_and(|version| self.is_in_system(import, &version))
        {
            return true;
        }
        let Some((provider, export)) = self.provider(import) else {
            return import.version.is_none() && self.is_in_system_unversioned(import);
        };
        if import.uses_static_tls {
            self.link.static_tls.insert(provider);
        }
        if export == Export::NeedsIndirectAccess {
            let (name, library) = (
                String::from_utf8_lossy(import.name),
                &self.setting.tree[provider].path,
            );
            let message = format!(
                "accesses the protected symbol `{name}` directly, which {library} forbids; compile it with `-fPIC`"
            );
            self.link.findings.push(Finding::new(
                Kind::MissingSymbol,
                &self.file.path,
                &name,
                message,
            ));
        }
        true
    }

    /// A file that defines it. A library's own dependencies are asked first, since nearly always one
    /// of them does, and the scope may be long.
    fn provider(&self, import: &Import) -> Option<(Id, Export)> {
        let direct = self
            .process
            .needs(self.id)
            .iter()
            .filter(|_| !self.file.is_program);
        let direct = direct.filter_map(|(_, target)| target.file());
        self.first_provider(direct.chain(self.scope.files.iter().copied()), import)
    }

    fn first_provider(
        &self,
        files: impl Iterator<Item = Id>,
        import: &Import,
    ) -> Option<(Id, Export)> {
        let mut others = files.filter(|id| *id != self.id || !import.is_copied);
        others.find_map(|id| Some((id, self.setting.tree[id].loadable.export(import)?)))
    }

    /// The definitions of a name in the host's loaded libraries.
    fn system_definitions(&self, name: &[u8]) -> impl Iterator<Item = &'a Definition> {
        let all = self.setting.system.definitions(name).iter();
        all.filter(|definition| self.scope.system.contains(&definition.library))
    }

    fn is_in_system(&mut self, import: &Import, version: &VersionNeed) -> bool {
        let is_wanted = |definition: &&Definition| {
            definition.version.as_bytes() == version.name && version.has_right_hash()
        };
        let Some(definition) = self.system_definitions(import.name).find(is_wanted) else {
            return false;
        };
        // A missing version that is not weak has its own finding already.
        if version.is_weak && !import.is_weak {
            self.require_symbol(import, definition);
        }
        self.require_move(import, definition);
        true
    }

    /// An older glibc has some of libc's names in libpthread, libdl and others, which may not be loaded.
    fn require_move(&mut self, import: &Import, definition: &Definition) {
        let (system, name) = (&self.setting.system, String::from_utf8_lossy(import.name));
        // Whatever calls `dlopen` there has libdl, and Python has libpthread and libutil too.
        let given: &[&str] = match self.process.program {
            Some(_) => &[],
            None if self.process.is_python => &["libdl.so.2", "libpthread.so.0", "libutil.so.1"],
            None => &["libdl.so.2"],
        };
        let Some(home) = definition
            .old_home
            .filter(|home| !self.scope.system.contains(home))
        else {
            return;
        };
        let (home, version) = (
            system.libraries[home].soname,
            system.arrival_in_libc(import.name),
        );
        self.link.depends_on_process = true;
        // librt and libanl needed libpthread then.
        let is_loaded = |soname| {
            system
                .library(soname)
                .is_some_and(|id| self.scope.system.contains(&id))
        };
        let is_brought =
            home == "libpthread.so.0" && ["libanl.so.1", "librt.so.1"].into_iter().any(is_loaded);
        if let Some(age) = Age::of(version)
            && !(import.is_weak || is_brought || given.contains(&home))
            && self.scope.unknown.is_empty()
            && self.provider(import).is_none()
        {
            let claim = format!(
                "takes `{name}` from libc, but does not need `{home}`, which had it before `{version}`"
            );
            self.require(version, age, claim);
        }
    }

    /// Such an import comes from a file that was linked without the library, or against a stub.
    fn is_in_system_unversioned(&mut self, import: &Import) -> bool {
        let system = &self.setting.system;
        if !self
            .system_definitions(import.name)
            .any(|definition| system.answers_unversioned(definition))
        {
            return false;
        }
        let oldest = self
            .system_definitions(import.name)
            .min_by_key(|definition| Age::of(definition.version));
        if let (Some(oldest), false) = (oldest, import.is_weak) {
            // A file that is loaded in another process may define it too, so that the host need not.
            self.link.depends_on_process |=
                system.libraries[oldest.library].versions.first() != Some(&oldest.version);
            self.require_symbol(import, oldest);
            self.require_move(import, oldest);
        }
        true
    }

    fn require_symbol(&mut self, import: &Import, definition: &Definition) {
        if let Some(age) = Age::of(definition.version) {
            let (name, version) = (String::from_utf8_lossy(import.name), definition.version);
            self.require(
                version,
                age,
                format!("needs the symbol `{name}`, which came with `{version}`"),
            );
        }
    }

    /// Before 2.41, glibc aborts on finding a versioned import in the library that should have had
    /// the version, if that library has no version table.
    fn check_unversioned_provider(&mut self, import: &Import, version: &VersionNeed) {
        let key = (version.library, version.name);
        let Some(&(_, library)) = self
            .needed_of_unversioned
            .iter()
            .find(|(known, _)| *known == key)
        else {
            return;
        };
        self.link.depends_on_process = true;
        let first = self.first_provider(self.scope.files.iter().copied(), import);
        if !self.setting.has_glibc_2_41() && first.is_some_and(|(provider, _)| provider == library)
        {
            let finding =
                self.version_finding(Kind::MissingVersion, version, "which has no versions");
            self.link.hints.retain(|hint| hint.need != finding.need);
            let supplier = self
                .setting
                .supplier(&String::from_utf8_lossy(version.library));
            self.link.findings.push(finding.supplied_by(supplier));
        }
    }

    fn report_unbound(&mut self, import: &Import) {
        let (system, name) = (&self.setting.system, String::from_utf8_lossy(import.name));
        let version = import.version.filter(|version| !version.library.is_empty());
        let mut supplier = None;
        let (need, cause) = match (
            version,
            system
                .definitions(import.name)
                .iter()
                .find(|definition| definition.is_default),
        ) {
            (Some(version), _) => {
                let library = String::from_utf8_lossy(version.library);
                if !matches!(
                    self.process.requested.get(&*library),
                    Some(Resolution::System(_))
                ) {
                    supplier = self.setting.supplier(&library);
                }
                (
                    format!("{name}@{}", String::from_utf8_lossy(version.name)),
                    format!("`{library}` does not define"),
                )
            }
            (None, Some(definition)) if !self.scope.system.contains(&definition.library) => {
                let library = system.libraries[definition.library].soname;
                (
                    name.to_string(),
                    format!("is in {library}, a library that it does not need"),
                )
            }
            (None, _) => (name.to_string(), "no loaded library defines".to_owned()),
        };
        let message = format!("needs the symbol `{need}`, which {cause}");
        self.link.findings.push(
            Finding::new(Kind::MissingSymbol, &self.file.path, &need, message)
                .supplied_by(supplier),
        );
    }
}
