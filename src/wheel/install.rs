//! Installs a wheel as the wheel specification says, into one importable folder.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::record::{Digest, Hashing, Record};
use crate::archive::read;
use crate::archive::select::Selection;
use crate::archive::stage::Stage;
use crate::archive::zipped::Zip;
use crate::archive::{Kind, Member, Options, Unpacked, names};
use crate::path;
use crate::report::with_hint;
use crate::text;

mod record;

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
    let promised = Record::parse(&zip.listing(&record_path)?);
    let mut installer = Installer {
        promised: promised.with_context(|| format!("at member `{record_path}`"))?,
        installed: BTreeMap::new(),
        paths: Vec::new(),
        stage: Stage::new(out)?,
        selection: &selection,
        info: &info,
    };
    zip.members(&mut |member, content| installer.member(member, content))?;
    if let Some(missing) = installer.promised.remaining() {
        return Err(altered(&format!(
            "RECORD lists `{missing}`, which it lacks"
        )));
    }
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
        ("1", "0") => Ok(Vec::new()),
        ("1", _) => Ok(vec![message]),
        _ => Err(with_hint(message, "upgrade rules_accel")),
    }
}

fn altered(problem: &str) -> anyhow::Error {
    let hint = "the wheel was changed after it was built; download it again, or have its maker \
                repack it with `wheel pack`";
    with_hint(problem, hint)
}

struct Installer<'a> {
    info: &'a str,
    selection: &'a Selection<'a>,
    stage: Stage,
    /// The rows of the wheel's RECORD that no member has met yet.
    promised: Record,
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
        // These cannot be listed with a hash, and would not describe the new RECORD.
        if let Some("/RECORD" | "/RECORD.jws" | "/RECORD.p7s") = member.path.strip_prefix(self.info)
        {
            return Ok(());
        }
        let promised = promised.ok_or_else(|| altered("RECORD gives no hash for it"))?;
        let (path, is_script) = self.destination(&member.path)?;
        let place = self.selection.place(&path);
        self.paths.push(path);
        let Some(place) = place else { return Ok(()) };

        // Wheels have no links. As with pip, one becomes a file that holds its target.
        let mut link;
        let content: &mut dyn BufRead = match &member.kind {
            Kind::Symlink(target) => {
                link = target.as_bytes();
                &mut link
            }
            _ => content,
        };
        let mut content = Hashing::like(&promised, content);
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
        if found.0 != promised {
            let problem = format!("its hash is {}, but RECORD says {promised}", found.0);
            return Err(altered(&problem));
        }
        let row = rewritten.unwrap_or(found);
        let earlier = self.installed.insert(place.clone(), row.clone());
        ensure!(
            earlier.is_none_or(|earlier| earlier == row),
            "another member with other content also installs to `{place}`"
        );
        Ok(())
    }

    /// Where a member is installed, and whether it is a script. The layout is `pip --target`'s.
    fn destination(&self, member: &str) -> Result<(String, bool)> {
        let project = self.info.split('-').next().unwrap_or_default();
        // Tools spell the project's name differently in the two folders.
        let fold = |name: &str| name.to_lowercase().replace('.', "_");
        let data = member.split_once('/').filter(|(top, _)| {
            let name = top.split_once('-').map(|(name, _)| fold(name));
            top.ends_with(".data") && name == Some(fold(project))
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
