use anyhow::Result;

use super::Stage;
use crate::lock::{Previous, Update};
use crate::model::{Lock, Manifest};
use crate::net::{self, Client};

/// A flat, unsigned repository beside a manifest, and the last lock of it.
struct Workspace {
    folder: tempfile::TempDir,
    previous: Previous,
}

impl Workspace {
    fn new() -> Self {
        let (folder, previous) = (tempfile::tempdir().unwrap(), Previous::default());
        Self { folder, previous }
    }

    /// Each package is `NAME VERSION DEPENDS`.
    fn publish(&self, packages: &[&str]) {
        let stanza = |line: &&str| {
            let [name, version, depends] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            format!(
                "Package: {name}\nVersion: {version}\nArchitecture: amd64\nDepends: {depends}\n\
                 Filename: {name}_{version}_amd64.deb\nSize: 1\nSHA256: {version:0>64}\n\n"
            )
        };
        let index: String = packages.iter().map(stanza).collect();
        std::fs::write(self.folder.path().join("Packages"), index).unwrap();
    }

    fn lock(&mut self, manifest: &str, update: Update) -> Result<&Lock> {
        let source = "[[source]]\nurls = ['.']\nsuite = './'\ntrusted = true";
        let stage = Stage {
            client: &Client::new(&net::Options::default())?,
            manifest: &Manifest::parse(&format!("{manifest}\n{source}"), crate::sdk::normalise)?,
            folder: self.folder.path(),
            previous: &self.previous,
            update: &update,
            scan: false,
        };
        self.previous.lock = stage.run()?.0;
        Ok(&self.previous.lock)
    }

    /// Locks, and returns each pin as `NAME VERSION`.
    fn pins(&mut self, manifest: &str, update: Update) -> Vec<String> {
        let pins = self.lock(manifest, update).unwrap().debs();
        pins.map(|pin| format!("{} {}", pin.name, pin.version))
            .collect()
    }
}

#[test]
fn pins_move_only_when_asked() {
    let (mut workspace, manifest) = (Workspace::new(), "packages = ['aa']");
    workspace.publish(&["aa 1 bb", "bb 1 "]);
    assert_eq!(workspace.pins(manifest, Update::Nothing), ["aa 1", "bb 1"]);
    workspace.publish(&["aa 1 bb", "aa 2 bb", "bb 1 ", "bb 2 "]);
    assert_eq!(workspace.pins(manifest, Update::Nothing), ["aa 1", "bb 1"]);
    assert_eq!(
        workspace.pins(manifest, Update::only(vec!["b*".into()])),
        ["aa 1", "bb 2"]
    );
    assert_eq!(
        workspace.pins(manifest, Update::Everything),
        ["aa 2", "bb 2"]
    );
}

#[test]
fn a_removed_root_takes_its_dependencies_along() {
    let mut workspace = Workspace::new();
    workspace.publish(&["aa 1 bb", "bb 1 ", "cc 1 "]);
    assert_eq!(
        workspace
            .pins("packages = ['aa', 'cc']", Update::Nothing)
            .len(),
        3
    );
    assert_eq!(
        workspace.pins("packages = ['cc']", Update::Nothing),
        ["cc 1"]
    );
}

#[test]
fn an_edit_of_the_targets_reads_no_source() {
    let mut workspace = Workspace::new();
    workspace.publish(&["aa 1 "]);
    workspace.pins("packages = ['aa']", Update::Nothing);
    std::fs::remove_file(workspace.folder.path().join("Packages")).unwrap();
    let edited = "packages = ['aa']\n[package.aa]\nstrip_prefix = 'usr'";
    let lock = workspace.lock(edited, Update::Nothing).unwrap();
    assert_eq!(lock.artifacts[0].strip_prefix, "usr");
    assert!(
        workspace
            .lock("packages = ['aa', 'bb']", Update::Nothing)
            .is_err()
    );
}

#[test]
fn a_name_that_is_not_locked_is_refused() {
    let mut workspace = Workspace::new();
    workspace.publish(&["aa 1 "]);
    assert!(
        workspace
            .lock("packages = ['aa']", Update::only(vec!["zz".into()]))
            .is_err()
    );
    assert!(
        workspace
            .lock("packages = ['aa']\n[package.zz]", Update::Nothing)
            .is_err()
    );
    assert!(workspace.lock("packages = ['aa']", Update::Nothing).is_ok());
}
