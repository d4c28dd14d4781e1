//! Reads what `native/mock_gpu/journal.c` wrote while a program ran.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How the names of HIP's own kernels start. Those of ROCr have no name.
const BUILT_IN: &str = "__amd_rocclr_";

#[derive(Default)]
pub struct Journal {
    /// How often each kernel was dispatched, by the GPU's index and the kernel's name.
    pub kernels: BTreeMap<(usize, String), usize>,
    /// How often the runtime dispatched a kernel of its own, to copy or fill memory.
    pub built_in: usize,
    /// The files that were read, and the libraries that were loaded.
    pub files: BTreeSet<PathBuf>,
    /// The driver's calls that the mock refused.
    pub unknown_calls: BTreeSet<String>,
    /// Whether the program opened the device at all.
    pub was_opened: bool,
}

impl Journal {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut journal = Self::default();
        // By process and address. An address may be used again for a later kernel.
        let mut names: HashMap<String, String> = HashMap::new();
        for record in BufReader::new(File::open(path)?).split(0) {
            let record = record?;
            if let Some(path) = record.strip_prefix(b"file\t") {
                journal.files.insert(OsStr::from_bytes(path).into());
                continue;
            }
            let record = String::from_utf8_lossy(&record);
            match Vec::from_iter(record.splitn(3, '\t'))[..] {
                ["open"] => journal.was_opened = true,
                ["unknown", call] => drop(journal.unknown_calls.insert(call.into())),
                ["kernel", place, name] => {
                    names.insert(place.into(), name.trim_end_matches(".kd").into());
                }
                ["dispatch", place, gpu] => {
                    match names.get(place).filter(|name| !name.starts_with(BUILT_IN)) {
                        Some(name) => {
                            let key = (gpu.parse().unwrap_or_default(), name.clone());
                            *journal.kernels.entry(key).or_default() += 1;
                        }
                        None => journal.built_in += 1,
                    }
                }
                // A process was killed in the middle of a record.
                _ => {}
            }
        }
        Ok(journal)
    }

    pub fn dispatches(&self) -> usize {
        self.kernels.values().sum()
    }
}
