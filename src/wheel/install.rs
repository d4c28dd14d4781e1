//! Installs a wheel as the wheel specification says, into one importable folder.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};

use self::record::{Digest, Hashing, Record};
use crate::archive::read;
use crate::archive::select::Selection;
use crate::archive::stage::Stage;
use crate::archive::zipped::Zip;
use crate::archive::{Kind, Member, Options, Unpacked, names};
use crate::path;
use crate::report::with_hint;
use crate::text;

pub mod record;

/// The folders that `.data` may hold.
const SCHEMES: [&str; 5] = ["purelib", "platlib", "data", "scripts", "headers"];

/// Installs into `out`. That may hold other wheels: folders merge, and a file that differs is refused.
pub fn install(wheel: &Path, out: &Path) -> Result<Unpacked> {
    install_part(wheel, out, &Options::default())
}

/// Like [`install`], for the files whose installed paths `options` selects.
pub fn install_part(wheel: &Path, out: &Path, options: &Options) -> Result<Unpacked> {
    run(wheel, out, options).with_context(|| format!("cannot install {}", wheel.display()))
}

fn run(wheel: &Path, out: &Path, options: &Options) -> Result<Unpacked> {
    let selection = Selection::new(options)?;
    let mut zip = Zip::new(read::open(wheel)?)?;
    let info = dist_info(&zip)?;
    let mut warnings = check_version(&text::decode(&zip.listing(&format!("{info}/WHEEL"))?)?)?;
    let record_path = format!("{info}/RECORD");
    let has_record = zip.names().any(|name| name == record_path);
    let listing = has_record.then(|| zip.listing(&record_path)).transpose()?;
    let mut installer = Installer {
        promised: Record::parse(&listing.unwrap_or_default()),
        flaws: BTreeMap::new(),
        from_data: BTreeSet::new(),
        installed: BTreeMap::new(),
        paths: Vec::new(),
        stage: Stage::new(out)?,
        selection: &selection,
        info: &info,
    };
    zip.members(&mut |member, content| installer.member(member, content))?;
    let absent = installer.promised.remaining().map(String::from).collect();
    installer.flaws.insert(Flaw::Absent, absent);
    let flaws = installer.flaws.iter();
    warnings.extend(flaws.filter_map(|(flaw, paths)| flaw.warning(&info, paths)));
    warnings.extend(selection.review(installer.paths.iter().map(String::as_str))?);
    let members = installer.finish()?;
    Ok(Unpacked { members, warnings })
}

/// The name of the wheel's one `.dist-info` folder. Its file name is no guide: Bazel renames it.
fn dist_info(zip: &Zip) -> Result<String> {
    let tops = zip.names().filter_map(|name| Some(name.split_once('/')?.0));
    let found: BTreeSet<&str> = tops.filter(|top| top.ends_with(".dist-info")).collect();
    let problem = match found.first() {
        Some(only) if found.len() == 1 => return Ok((*only).to_owned()),
        Some(_) => format!("it has several .dist-info folders: {}", text::quoted(found)),
        None => "it has no .dist-info folder".to_owned(),
    };
    let hint = "a wheel has exactly one; to unpack a plain zip, give it a name that ends in .zip";
    Err(with_hint(problem, hint))
}

/// Checks the `WHEEL` file, and returns any warning.
fn check_version(metadata: &str) -> Result<Vec<String>> {
    let mut fields = metadata.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(name, _)| name.eq_ignore_ascii_case("Wheel-Version"));
    let version = field
        .context("its WHEEL file has no Wheel-Version")?
        .1
        .trim();
    let message = format!("the wheel has Wheel-Version {version}, and this release knows 1.0");
    match version.split_once('.').unwrap_or((version, "0")) {
        ("0", _) | ("1", "0") => Ok(Vec::new()),
        ("1", _) => Ok(vec![message]),
        _ => Err(with_hint(message, "upgrade rules_accel")),
    }
}

/// What pip overlooks in a wheel. RECORD is inside the file that it describes, so it shows only
/// that a publisher was careless: the zip's CRCs show damage, and a pinned hash shows tampering.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    Unlisted,
    Absent,
    WrongHash,
    Repeated,
}

impl Flaw {
    /// One line for all the `paths` that have this flaw, if there are any.
    fn warning(&self, info: &str, paths: &[String]) -> Option<String> {
        let files = match paths {
            [] => return None,
            [only] => format!("`{only}`"),
            [first, rest @ ..] => format!("`{first}` and {} more", rest.len()),
        };
        let problem = match self {
            Self::Unlisted => format!("its RECORD gives no usable hash for {files}"),
            Self::Absent => format!("its RECORD lists {files}, which it lacks"),
            Self::WrongHash => format!("its RECORD gives the wrong hash for {files}"),
            Self::Repeated => format!("it has more than one member that installs to {files}"),
        };
        let wheel = info.trim_end_matches(".dist-info");
        Some(format!("installing {wheel} as pip does, though {problem}"))
    }
}

struct Installer<'a> {
    info: &'a str,
    selection: &'a Selection<'a>,
    stage: Stage,
    /// The rows of the wheel's RECORD that no member has met yet.
    promised: Record,
    flaws: BTreeMap<Flaw, Vec<String>>,
    /// The files written from `.data`, which pip installs last, so that they win.
    from_data: BTreeSet<String>,
    /// The digest and size of each file written.
    installed: BTreeMap<String, (Digest, u64)>,
    /// Every installed path, selected or not.
    paths: Vec<String>,
}

impl Installer<'_> {
    fn member(&mut self, member: &Member, content: &mut dyn BufRead) -> Result<()> {
        if member.kind == Kind::Directory {
            return Ok(());
        }
        let promised = self.promised.take(&member.path);
        // RECORD and its signatures cannot be listed with a hash, and would not describe the new RECORD.
        if let Some("/RECORD" | "/RECORD.jws" | "/RECORD.p7s") = member.path.strip_prefix(self.info)
        {
            return Ok(());
        }
        let (path, is_script) = self.destination(&member.path)?;
        let is_from_data = path != member.path;
        let place = self.selection.place(&path);
        self.paths.push(path);
        let Some(place) = place else { return Ok(()) };
        if self.installed.contains_key(&place) {
            self.note(Flaw::Repeated, &place);
        } else if promised.is_none() {
            self.note(Flaw::Unlisted, &member.path);
        }
        if is_from_data {
            self.from_data.insert(place.clone());
        } else if self.from_data.contains(&place) {
            return Ok(());
        }

        // Wheels have no links. As with pip, one becomes a file that holds its target.
        let mut link;
        let content: &mut dyn BufRead = match &member.kind {
            Kind::Symlink(target) => {
                link = target.as_bytes();
                &mut link
            }
            _ => content,
        };
        let mut content = Hashing::like(promised.as_ref(), content);
        let rewritten = if is_script {
            let start = io::Cursor::new(script_start(&mut content)?);
            let mut script = Hashing::new(start.chain(&mut content));
            self.stage.file(&place, true, &mut script)?;
            Some(script.finish())
        } else {
            self.stage.file(&place, member.executable, &mut content)?;
            None
        };
        let found = content.finish();
        if promised.is_some_and(|promised| promised != found.0) {
            self.note(Flaw::WrongHash, &member.path);
        }
        self.installed.insert(place, rewritten.unwrap_or(found));
        Ok(())
    }

    fn note(&mut self, flaw: Flaw, path: &str) {
        self.flaws.entry(flaw).or_default().push(path.to_owned());
    }

    /// Where a member is installed, and whether it is a script. The layout is `pip --target`'s.
    fn destination(&self, member: &str) -> Result<(String, bool)> {
        let project = self.info.split('-').next().unwrap_or_default();
        // Tools spell the project's name differently in the two folders.
        let fold = |name: &str| name.to_lowercase().replace('.', "_");
        let data = member.split_once('/').filter(|(top, inside)| {
            let name = top.split_once('-').map(|(name, _)| fold(name));
            let has_scheme =
                (inside.split_once('/')).is_some_and(|(key, _)| SCHEMES.contains(&key));
            top.ends_with(".data") && (has_scheme || name == Some(fold(project)))
        });
        let Some((_, inside)) = data else {
            return Ok((member.to_owned(), false));
        };
        Ok(match inside.split_once('/') {
            Some(("purelib" | "platlib" | "data", rest)) => (rest.to_owned(), false),
            Some(("scripts", rest)) => (path::join("bin", rest), true),
            Some(("headers", rest)) => {
                let header = format!("include/python/{project}/{rest}");
                (names::normalise(header.as_bytes())?, false)
            }
            _ => bail!("it is in none of purelib, platlib, data, scripts and headers"),
        })
    }

    /// Writes INSTALLER and the new RECORD, and makes the files appear.
    fn finish(mut self) -> Result<Vec<Member>> {
        let place = |name| self.selection.place(&path::join(self.info, name));
        if let Some(installer) = place("INSTALLER") {
            let mut content = Hashing::new(&b"accel-repo\n"[..]);
            self.stage.file(&installer, false, &mut content)?;
            self.installed.insert(installer, content.finish());
        }
        if let Some(place) = place("RECORD") {
            let text = record::write(&self.installed, &place);
            self.stage.file(&place, false, &mut text.as_bytes())?;
        }
        self.stage.publish()
    }
}

/// Reads a script's first bytes, and replaces the `#!python` placeholder with a relocatable line.
fn script_start(script: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    script.take(4096).read_until(b'\n', &mut line)?;
    if !line.starts_with(b"#!python") {
        return Ok(line);
    }
    let text = String::from_utf8_lossy(&line);
    Ok(match text.trim_end().split_once([' ', '\t']) {
        Some((_, flags)) => format!("#!/usr/bin/env -S python3 {flags}\n").into_bytes(),
        None => b"#!/usr/bin/env python3\n".to_vec(),
    })
}
