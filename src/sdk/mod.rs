//! What is particular to each SDK: a release's sources, and what its libraries open and read.
//! The rest of the crate reaches an SDK only through this file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::model::contents::stem;
use crate::model::manifest::targets::Runtime;
use crate::model::manifest::wheels::{WheelTable, no_source};
use crate::model::manifest::{SDK_COUNT, SdkTable};
use crate::model::{Lock, Manifest, Rules};
use crate::wheel::built_for::BuiltFor;

mod device;
pub mod folder;
#[cfg(feature = "lock")]
pub mod known;
mod neuron;
#[cfg(feature = "lock")]
pub mod release;
mod rocm;
mod table;
pub mod ubuntu;

pub use device::{Call, Device};
pub use rocm::{built_for as built_for_rocm, jax};

pub const TABLES: [&str; SDK_COUNT] = [include_str!("rocm.toml"), include_str!("neuron.toml")];

/// The SDK whose module extension serves a manifest that names none.
pub const DEFAULT_EXTENSION: &str = "rocm";

/// Checks the manifest's SDK table, and gives it one spelling.
pub fn normalise(manifest: &mut Manifest) -> Result<()> {
    if let Some(table) = manifest.sdk() {
        let context = format!("in [{}]", table.name());
        match table {
            SdkTable::Rocm(_) => manifest.rocm.iter_mut().try_for_each(rocm::normalise),
            SdkTable::Neuron(_) => manifest.neuron.iter_mut().try_for_each(neuron::normalise),
        }
        .context(context)?;
    }
    let has_index = manifest.sdk().is_some_and(SdkTable::has_wheel_index);
    for wheel in &manifest.wheels {
        let context = || format!("[[wheel]] `{}` is wrong", wheel.name);
        built_for(wheel).with_context(context)?;
        if !has_index && wheel.index.is_none() && wheel.github.is_none() {
            return Err(no_source().context(context()));
        }
    }
    Ok(())
}

/// The SDK version that a `[[wheel]]` asks for.
pub fn built_for(wheel: &WheelTable) -> Result<BuiltFor> {
    rocm::built_for(wheel.sdk_version.as_deref().unwrap_or_default())
}

/// The packages of a new manifest for a ROCm release. Refuses a release that is not published.
pub fn starter_packages(rocm_release: &str) -> Result<Vec<String>> {
    rocm::check_published(rocm_release)?;
    Ok(rocm::layout(rocm_release)?.starter.clone())
}

/// Refuses locked wheels that would not work together.
pub fn check_wheels(lock: &Lock) -> Result<()> {
    rocm::jax::check_pairs(lock)
}

/// Whether a name that a person wrote is an SDK's short form of a package's name.
pub fn stands_for(name: &str, package: &str) -> bool {
    rocm::therock::stands_for(name, package)
}

/// Further names of locked packages, which stay the same from one release to the next.
pub fn short_names(lock: &Lock) -> BTreeMap<String, String> {
    let names = rocm::therock::short_names(lock.debs().map(|package| package.name.as_str()));
    let unused = names
        .into_iter()
        .filter(|(short, _)| lock.named(short).is_empty());
    unused
        .map(|(short, full)| (short, full.to_owned()))
        .collect()
}

/// The parts of an SDK's TOML file that apply whatever the manifest names.
#[derive(Deserialize)]
struct Table {
    publisher: Publisher,
    runtime: Rules,
    device: Option<Device>,
    folder: folder::Layout,
}

#[derive(Deserialize)]
struct Publisher {
    /// The publisher's namespace in a package URL.
    name: String,
    /// Words of a host or path that mark a repository as its own.
    url_words: Vec<String>,
}

static PARSED: LazyLock<[Table; SDK_COUNT]> = LazyLock::new(|| {
    TABLES.map(|text| toml::from_str(text).expect("the embedded tables are valid"))
});

/// Every SDK's rules, then the manifest's. They key on library and folder names, which no two SDKs
/// share, so all of them apply to every lock and every folder.
pub fn rules(runtime: &Runtime) -> Rules {
    let mut all = Rules::default();
    for Table { runtime, .. } in PARSED.iter() {
        all.extend(&runtime.dlopen, &runtime.data);
        all.define.extend_from_slice(&runtime.define);
        all.clear_execstack
            .extend_from_slice(&runtime.clear_execstack);
        all.for_tests.extend_from_slice(&runtime.for_tests);
        all.variable.extend_from_slice(&runtime.variable);
        all.toolchain_headers
            .extend_from_slice(&runtime.toolchain_headers);
        all.includes.extend_from_slice(&runtime.includes);
        all.optional_kernels
            .extend_from_slice(&runtime.optional_kernels);
        all.optional_host.extend_from_slice(&runtime.optional_host);
    }
    all.extend(&runtime.dlopen, &runtime.data);
    all
}

/// The rules for a lock, with those of its manifest.
pub fn rules_of(lock: &Lock) -> Rules {
    rules(&lock.manifest.clone().unwrap_or_default().runtime)
}

/// The layout of a lock's SDK folder. A lock of no SDK gets its packages' own.
pub fn folder_layout(lock: &Lock) -> &'static folder::Layout {
    static PLAIN: LazyLock<folder::Layout> = LazyLock::new(Default::default);
    let named = lock.manifest.as_ref().and_then(Manifest::sdk);
    let has = |wanted: &str| {
        let scanned = lock.suppliers().flat_map(|artifact| &artifact.contents);
        (scanned.flat_map(|contents| &contents.libraries))
            .any(|library| stem(&library.soname) == wanted)
    };
    let mut layouts = PARSED.iter().map(|table| &table.folder);
    let found = layouts.find(|layout| match named {
        Some(table) => table.name() == layout.name,
        None => has(&layout.library),
    });
    found.unwrap_or(&PLAIN)
}

/// The one kind of device that there is a mock of.
pub fn device() -> &'static Device {
    let mut devices = PARSED.iter().flat_map(|table| &table.device);
    devices.next().expect("the embedded tables are valid")
}

/// The SDK publisher that a word of a repository's URL stands for.
pub fn publisher(word: &str) -> Option<&'static str> {
    let mut publishers = PARSED.iter().map(|table| &table.publisher);
    let found = publishers.find(|publisher| publisher.url_words.iter().any(|known| known == word));
    found.map(|publisher| publisher.name.as_str())
}
