//! What it takes to run an SDK's programs with no GPU: the `[device]` section of its table.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::gpu::Gfx;
use crate::model::Rules;
use crate::model::rules::StemPattern;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// The driver's file, which only a machine with a GPU has.
    pub file: String,
    /// The stem of the library through which programs use a GPU.
    pub library: String,
    /// The variable that names the SDK's folder.
    pub root_variable: String,
    /// How the paths start under which the vendor installs.
    pub installs: Vec<String>,
    /// The vendor's own libraries, as opposed to the general ones that those need.
    own_libraries: Vec<StemPattern>,
    /// Where the run-time compiler finds the machine's own headers.
    pub header_folders: Vec<String>,
    /// The GPU for a manifest that names none.
    pub default_gpu: Gfx,
    /// By GPU target, and under `default` for the rest.
    compute_units: BTreeMap<String, u64>,
    pub mock: MockSettings,
    pub simulator: Simulator,
    pub call: Vec<Call>,
    /// The stems of the libraries that do work on a GPU, and have no entry in `call`.
    pub without_call: Vec<String>,
}

/// The variables of a program on the mock.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MockSettings {
    pub set: BTreeMap<String, String>,
    pub set_before_gfx9: BTreeMap<String, String>,
    pub unset: Vec<String>,
    /// Each names a folder that lasts for one run.
    pub scratch: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Simulator {
    /// The releases that have the package, in words.
    pub releases: String,
    pub package: String,
    /// The stem of the library to preload.
    pub library: String,
    /// The runtime's folder with a description of each GPU.
    pub configs: String,
    /// The variable that names a writable folder, and the file there that names a description.
    pub folder_variable: String,
    pub config_file: String,
}

/// One row of the smoke test.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The call's name in `native/smoke/smoke.h`.
    pub name: String,
    /// The library's name, and what is asked of it, as the table shows them.
    pub title: String,
    pub what: String,
    /// Stems. The call goes to the first that the runtime has.
    pub libraries: Vec<String>,
    /// The call dispatches one of HIP's own kernels.
    #[serde(default)]
    pub is_built_in: bool,
    /// The `header` of each `[[runtime.includes]]` rule that its kernels need.
    #[serde(default)]
    pub includes: Vec<String>,
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// Why the simulator cannot run it.
    pub not_on_simulator: Option<String>,
    pub remedy: String,
}

impl Device {
    /// Takes a stem, a soname or a file's name.
    pub fn is_own_library(&self, name: &str) -> bool {
        (self.own_libraries.iter()).any(|pattern| pattern.matches(name))
    }

    pub fn compute_units(&self, gpu: &str) -> u64 {
        *(self.compute_units.get(gpu)).unwrap_or(&self.compute_units["default"])
    }

    /// Whether a stem is that of one of the SDK's libraries.
    pub fn knows(&self, stem: &str, rules: &Rules) -> bool {
        let called = self.call.iter().flat_map(|call| &call.libraries);
        let openers = (rules.dlopen.iter())
            .flat_map(|rule| rule.needs.iter().map(|need| &need.0).chain([&rule.by]));
        let readers = rules.data.iter().flat_map(|rule| &rule.by);
        let mut known = called
            .chain(&self.without_call)
            .chain(openers)
            .chain(readers);
        known.any(|known| known == stem)
    }
}
