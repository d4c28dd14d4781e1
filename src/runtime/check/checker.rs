//! The state that the steps of a check share.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::data::DataFolder;
use super::link::Link;
use super::literals::Literals;
use super::requirements::Requirement;
use super::setting::Setting;
use super::verdict::{Finding, HostNeeds, Need};
use crate::runtime::loader::tree::Id;

/// A library whose link is the same in every process that opens it.
pub(super) struct Standalone {
    /// `None` once it is recorded.
    pub link: Option<Link>,
    pub dependencies: Vec<Id>,
    /// Every file that it leads to stands alone too.
    pub is_closed: bool,
    /// It or a file that it leads to takes symbols from Python, which a program does not supply.
    pub needs_python: bool,
}

/// What a check has learned so far.
pub(super) struct Checker<'a> {
    pub setting: &'a Setting<'a>,
    pub literals: HashMap<Id, Rc<Literals<'a>>>,
    pub data_folders: Vec<DataFolder>,
    pub standalone: HashMap<Id, Standalone>,
    /// The standalone libraries that were opened without a process.
    pub opened_closed: HashSet<Id>,
    /// Those that a program loaded so.
    pub started_closed: HashSet<Id>,
    pub findings: BTreeSet<Finding>,
    pub hints: BTreeSet<Finding>,
    pub requirements: BTreeSet<Requirement>,
    pub host: HostNeeds,
    /// Every file that was loaded, with what it needs and opens.
    pub needs: BTreeMap<Id, BTreeSet<Need>>,
}

impl<'a> Checker<'a> {
    pub fn new(
        setting: &'a Setting<'a>,
        literals: HashMap<Id, Rc<Literals<'a>>>,
        data_folders: Vec<DataFolder>,
    ) -> Self {
        Self {
            setting,
            literals,
            data_folders,
            standalone: HashMap::new(),
            opened_closed: HashSet::new(),
            started_closed: HashSet::new(),
            findings: BTreeSet::new(),
            hints: BTreeSet::new(),
            requirements: BTreeSet::new(),
            host: HostNeeds::default(),
            needs: BTreeMap::new(),
        }
    }

    pub fn record(&mut self, id: Id, link: Link) {
        self.findings.extend(link.findings);
        self.hints.extend(link.hints);
        self.requirements.extend(link.requirements);
        self.host.python |= link.uses_python;
        self.needs.entry(id).or_default();
        link.needs
            .into_iter()
            .for_each(|need| self.record_need(id, need));
    }

    pub fn record_need(&mut self, id: Id, need: Need) {
        // What a plugin can do without is not demanded of the host.
        if need.host && self.setting.options.host.supplies(&need.name) {
            self.host.libraries.insert(need.name.clone());
        }
        self.needs.entry(id).or_default().insert(need);
    }

    /// Records a finding, or a hint if the fault is not certain.
    pub fn report(&mut self, is_certain: bool, finding: Finding) {
        if is_certain {
            self.findings.insert(finding)
        } else {
            self.hints.insert(finding)
        };
    }
}
