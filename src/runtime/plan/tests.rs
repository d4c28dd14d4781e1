use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::Lock;

use crate::runtime::{Catalog, Plan};

/// A scanned package. A name that ends in `!` is a root's. A library is `PATH NEEDED…`.
fn package(name: &str, libraries: &[&str], data: &[&str]) -> Value {
    let library = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        let soname = words[0].rsplit('/').next();
        json!({"path": words[0], "soname": soname, "needed": words[1..]})
    };
    json!({
        "name": name.trim_end_matches('!'), "root": name.ends_with('!'), "arch": "amd64",
        "version": "1", "urls": ["file:///a.deb"], "sha256": "0".repeat(64),
        "contents": {"libraries": libraries.iter().map(library).collect::<Vec<_>>(), "data": data},
    })
}

/// The keys of the runtime's entries, without the stubs for unversioned names.
fn runtime(settings: Value, packages: &[Value]) -> anyhow::Result<Vec<String>> {
    let lock = json!({"format": 1, "manifest": {"runtime": settings}, "packages": packages});
    let lock = Lock::parse(&lock.to_string())?.unwrap();
    let settings = &lock.manifest.as_ref().unwrap().runtime;
    let rules = crate::sdk::rules(settings);
    let catalog = Catalog::new(&lock, "amd64", &rules);
    let plan = Plan::new(catalog.unwrap(), "amd64")?;
    let keys = plan.closure(plan.roots()?, &BTreeSet::new());
    Ok(keys
        .into_iter()
        .filter(|key| !key.ends_with(".so"))
        .map(|key| key.0)
        .collect())
}

#[test]
fn holds_what_the_roots_link_and_no_more() {
    let packages = [
        package("a!", &["lib/liba.so.1 libb.so.1 libc.so.6"], &[]),
        package("b", &["lib/libb.so.1 liba.so.1", "lib/libother.so.1"], &[]),
        package("libc6", &["lib/libc.so.6"], &[]),
    ];
    let keys = runtime(json!({}), &packages).unwrap();
    assert_eq!(keys, ["lib/liba.so.1", "lib/libb.so.1"]);
}

#[test]
fn follows_what_a_library_opens_and_reads() {
    let packages = [
        package("hip!", &["lib/libamdhip64.so.7"], &[]),
        package("comgr", &["lib/libamd_comgr.so.3"], &[]),
        package("bitcode", &[], &["lib/llvm/amdgcn/bitcode"]),
        package("blas", &["lib/librocblas.so.5"], &["lib/rocblas"]),
    ];
    let keys = runtime(json!({}), &packages).unwrap();
    let expected = [
        "amdgcn/bitcode",
        "lib/libamd_comgr.so.3",
        "lib/libamdhip64.so.7",
    ];
    assert_eq!(keys, expected);
}

#[test]
fn the_manifest_moves_libraries_to_and_from_the_host() {
    let packages = [
        package("a!", &["lib/liba.so.1 libb.so.1 libgcc_s.so.1"], &[]),
        package("b", &["lib/libb.so.1", "lib/libgcc_s.so.1"], &[]),
    ];
    let settings = json!({"host": ["libb.so.1"], "include": ["libgcc_s.so.1"]});
    let keys = runtime(settings, &packages).unwrap();
    assert_eq!(keys, ["lib/liba.so.1", "lib/libgcc_s.so.1"]);
    assert!(runtime(json!({"include": ["libb.so.2"]}), &packages).is_err());
}

#[test]
fn a_vendors_copy_wins_over_the_distributions() {
    let packages = [
        package("a!", &["lib/liba.so.1 libdrm.so.2"], &[]),
        package(
            "distro",
            &[
                "usr/lib/libdrm.so.2 libdistro.so.1",
                "usr/lib/libdistro.so.1",
            ],
            &[],
        ),
        package(
            "vendor",
            &[
                "opt/x/lib/libdrm.so.2 libvendor.so.1",
                "opt/x/lib/libvendor.so.1",
            ],
            &[],
        ),
    ];
    let keys = runtime(json!({}), &packages).unwrap();
    assert_eq!(
        keys,
        ["lib/liba.so.1", "lib/libdrm.so.2", "lib/libvendor.so.1"]
    );
}

#[test]
fn a_manifests_rules_extend_the_sdks() {
    let packages = [
        package("a!", &["lib/liba.so.1"], &[]),
        package("b", &["lib/libplugin.so.2"], &["usr/share/tables"]),
    ];
    let settings = json!({
        "dlopen": [{"by": "liba", "needs": ["libplugin"]}],
        "data": [{"to": "share/a", "from": ["share/tables"], "by": ["libplugin"]}],
    });
    let keys = runtime(settings, &packages).unwrap();
    assert_eq!(keys, ["lib/liba.so.1", "lib/libplugin.so.2", "share/a"]);
}
