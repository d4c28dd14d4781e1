//! How new a host must be to have a symbol version.

use crate::model::ceiling::{GccRelease, Version, gcc_releases};

/// Version names that are numbered together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Glibc,
    Glibcxx,
    Cxxabi,
    Libgcc,
}

/// Versions that mark a feature and have no number, each with the number of the release that added it.
const FEATURES: [(&str, Series, &[u32]); 5] = [
    ("GLIBC_ABI_DT_RELR", Series::Glibc, &[2, 36]),
    ("GLIBC_ABI_DT_X86_64_PLT", Series::Glibc, &[2, 41]),
    ("GLIBC_ABI_GNU2_TLS", Series::Glibc, &[2, 41]),
    ("CXXABI_TM_1", Series::Cxxabi, &[1, 3, 6]),
    ("CXXABI_FLOAT128", Series::Cxxabi, &[1, 3, 9]),
];

/// Features that came with glibc 2.43, and that only later updates of 2.41 and 2.42 have.
pub const BACKPORTED: [&str; 2] = ["GLIBC_ABI_DT_X86_64_PLT", "GLIBC_ABI_GNU2_TLS"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Age {
    pub series: Series,
    pub number: Version,
}

impl Age {
    /// `None` for a name that says nothing of age, such as `GLIBC_PRIVATE`.
    pub fn of(version: &str) -> Option<Self> {
        if let Some((_, series, number)) = FEATURES.iter().find(|(name, ..)| *name == version) {
            return Some(Self {
                series: *series,
                number: Version::new(number),
            });
        }
        let (prefix, number) = version.split_once('_')?;
        let series = match prefix {
            "GLIBC" => Series::Glibc,
            "GLIBCXX" => Series::Glibcxx,
            "CXXABI" => Series::Cxxabi,
            "GCC" => Series::Libgcc,
            _ => return None,
        };
        Some(Self {
            series,
            number: Version::parse(number)?,
        })
    }

    /// The lowest ceiling that admits it: a `max_glibc` for glibc, and a `max_glibcxx` for the rest,
    /// since libstdc++ and libgcc come from one release of GCC.
    pub fn lowest_ceiling(&self) -> Version {
        let newest_of = |release: &GccRelease| match self.series {
            Series::Cxxabi => Version::new(&[1, 3, release.cxxabi]),
            _ => Version::new(&release.gcc),
        };
        if matches!(self.series, Series::Glibc | Series::Glibcxx) {
            return self.number.clone();
        }
        let first = gcc_releases().find(|release| newest_of(release) >= self.number);
        // A release that is not known yet will have a GLIBCXX version after those of the last one.
        let after_last = || {
            gcc_releases()
                .last()
                .map_or(0, |release| release.glibcxx + 2)
        };
        Version::new(&[
            3,
            4,
            first.map_or_else(after_last, |release| release.glibcxx),
        ])
    }
}
