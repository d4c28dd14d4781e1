//! Hints for the libraries that load through other files, and that `dlopen` would refuse alone.

use std::collections::HashSet;

use super::checker::Checker;
use super::verdict::{Finding, Kind};
use crate::runtime::loader::folders::Variant;
use crate::runtime::loader::process::Process;
use crate::runtime::loader::tree::Id;

impl Checker<'_> {
    pub(super) fn hint_at_faults_alone(
        &mut self,
        libraries: Vec<Id>,
        linked_by_programs: &HashSet<Id>,
    ) {
        let tree = self.setting.tree;
        let mut faulty =
            HashSet::<String>::from_iter(self.findings.iter().map(|it| it.file.clone()));
        // A library's own fault is the plainest to tell, so those that it needs come first.
        for id in libraries.into_iter().rev() {
            let path = &tree[id].path;
            if !faulty.contains(path)
                && let Some(mut hint) = self.first_fault_alone(id, linked_by_programs.contains(&id))
                && faulty.insert(hint.file.clone())
            {
                let start = if hint.file == *path {
                    "loads only through another file; alone".to_owned()
                } else {
                    format!("keeps {path} from being opened alone; then")
                };
                hint.message = format!("{start}, it {}", hint.message);
                self.hints.insert(hint);
            }
        }
    }

    /// A whole process for each library would cost the square of a chain's length, so it is modelled
    /// only where the library's direct needs do not settle the answer.
    fn first_fault_alone(&mut self, id: Id, is_linked_by_program: bool) -> Option<Finding> {
        let setting = self.setting;
        let mut refusals = setting.refusal_of_dlopen(id).into_iter();
        if let Some(refusal) = refusals.find(|refusal| refusal.kind == Kind::CannotDlopen) {
            return Some(refusal);
        }
        // Thread-local storage adds up, so the topmost library stands for those below it.
        let is_closed = self.standalone.get(&id).is_some_and(|one| one.is_closed);
        let mut is_doubtful = is_linked_by_program && !is_closed;
        if !self.standalone.contains_key(&id) {
            let mut process = Process::new(setting.machine(), id, Variant::BASELINE);
            let scope = process.open_shallow(id);
            let requirement = setting.requirement_of_dlopen(&process, id);
            if let Some(too_new) = requirement.and_then(|it| it.exceeding(setting.options)) {
                return Some(too_new.finding);
            }
            let fault = setting
                .link(&process, &scope, id)
                .findings
                .into_iter()
                .next();
            if fault.is_some() && scope.lacks_a_library {
                return fault;
            }
            is_doubtful |=
                fault.is_some() || scope.lacks_a_library || !self.literals(id).known.is_empty();
        }
        if !is_doubtful {
            return None;
        }
        let literals = std::mem::take(&mut self.literals);
        let mut trial = Checker::new(setting, literals, Vec::new());
        trial.run(id, Variant::BASELINE);
        self.literals = trial.literals;
        let path = &setting.tree[id].path;
        (trial.findings.into_iter()).min_by_key(|finding| finding.file != *path)
    }
}
