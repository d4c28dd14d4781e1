//! What the command line does not reach: stubs, the scan, and many damaged files in one process.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use super::*;

/// `e_machine`, its compiler, and what runs its programs.
const TARGETS: [(u16, &str, &str); 2] = [
    (62, "gcc", ""),
    (
        183,
        "aarch64-linux-gnu-gcc",
        "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    ),
];

fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    let output = command
        .args(["-ec", script])
        .current_dir(folder)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{script}\n{text}");
    text
}

fn write_stub(folder: &Path, stub: &Stub) {
    fs::write(folder.join(&stub.soname), stub.to_bytes().unwrap()).unwrap();
    sh(folder, &format!("eu-elflint {}", stub.soname));
}

fn library(folder: &Path, flags: &str) -> Vec<u8> {
    let source = "int puts(const char *); int one(void) { return puts(\"1\"); } int two = 2;";
    fs::write(folder.join("x.c"), source).unwrap();
    sh(
        folder,
        &format!("gcc -shared -fPIC x.c -o x.so -Wl,-soname,libx.so.1 {flags}"),
    );
    fs::read(folder.join("x.so")).unwrap()
}

#[test]
fn a_stub_leads_dlopen_to_the_one_real_library() {
    let main = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
            int *through = dlsym(dlopen("lib/libh.so", RTLD_NOW), "answer");
            int *direct = dlsym(dlopen("lib/libh.so.1", RTLD_NOW), "answer");
            printf("%d %d", *through, through == direct);
        }"#;
    for (machine, cc, run) in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::write(folder.join("main.c"), main).unwrap();
        sh(folder, &format!("mkdir lib; {cc} main.c -o main -ldl"));
        let compile = format!("{cc} -shared -xc - -o lib/libh.so.1 -Wl,-soname,libh.so.1");
        sh(folder, &format!("echo 'int answer = 42;' | {compile}"));
        let stub = Stub {
            machine,
            soname: "libh.so".into(),
            needed: vec!["libh.so.1".into()],
            rpath: "$ORIGIN".into(),
            redirect: None,
        };
        write_stub(&folder.join("lib"), &stub);
        assert_eq!(sh(folder, &format!("{run} ./main")), "42 1");
        sh(folder, "readelf -lW lib/libh.so | grep 'GNU_STACK.* RW '");

        let path = folder.join("lib/libh.so");
        let edits = Edits {
            add_needed: vec!["libm.so.6".into()],
            ..Edits::default()
        };
        patch(&path, &path, &edits).unwrap();
        sh(
            folder,
            &format!("{} lib/libh.so", cc.replace("gcc", "strip")),
        );
        assert_eq!(sh(folder, &format!("{run} ./main")), "42 1");
    }
}

#[test]
fn a_redirect_catches_only_absolute_paths_with_that_name() {
    let main = r#"
        #include <errno.h>
        #include <stdio.h>
        FILE *redirected(const char *, const char *);
        int main(int count, char **paths) {
            for (int i = 1; i <= count; i++) {
                char word[32];
                FILE *file = redirected(paths[i], "r");
                file && fscanf(file, "%31s", word) ? printf("%s ", word) : printf("E%d ", errno);
            }
        }"#;
    for (machine, cc, run) in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::write(folder.join("main.c"), main).unwrap();
        sh(
            folder,
            "mkdir -p a/lib a/share; echo bundled >a/share/gpu.ids",
        );
        sh(folder, "echo local >gpu.ids; echo other >xgpu.ids");
        let stub = Stub {
            machine,
            soname: "libids.so".into(),
            redirect: Some(Redirect {
                symbol: "redirected".into(),
                replaces: Replaces::Fopen,
                name: "gpu.ids".into(),
                targets: vec!["../share/gpu.ids".into()],
            }),
            ..Stub::default()
        };
        write_stub(&folder.join("a/lib"), &stub);
        sh(
            folder,
            &format!("{cc} main.c -o a/main -La/lib -lids -Wl,-rpath,'$ORIGIN/lib'"),
        );
        sh(folder, "mv a 'moved %s'");
        let paths = "/nowhere/gpu.ids $PWD/gpu.ids ./gpu.ids gpu.ids $PWD/xgpu.ids /gpu.ids/x ''";
        let opened = sh(folder, &format!("{run} ./moved*/main {paths}"));
        // The last path is the null pointer that ends `argv`.
        assert_eq!(opened, "bundled bundled local local other E2 E2 E14 ");
    }
}

#[test]
fn a_redirect_puts_its_folder_first_in_one_variable() {
    let main = r#"
        #include <stdio.h>
        char *redirected(const char *);
        int main() {
            char *search = redirected("SEARCH"), *other = redirected("OTHER");
            printf("%s %s", search, other ? other : "unset");
        }"#;
    for (machine, cc, run) in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let folder = &folder.path().canonicalize().unwrap();
        fs::write(folder.join("main.c"), main).unwrap();
        let stub = Stub {
            machine,
            soname: "libsearch.so".into(),
            redirect: Some(Redirect {
                symbol: "redirected".into(),
                replaces: Replaces::Getenv {
                    is_search_path: true,
                },
                name: "SEARCH".into(),
                targets: vec!["../include".into()],
            }),
            ..Stub::default()
        };
        write_stub(folder, &stub);
        sh(
            folder,
            &format!("{cc} main.c -o main -L. -lsearch -Wl,-rpath,$PWD"),
        );
        let own = format!("{}/../include", folder.display());
        for (variables, expected) in [
            ("", format!("{own} unset")),
            ("SEARCH= OTHER=x", format!("{own} x")),
            ("SEARCH=/a:%s", format!("{own}:/a:%s unset")),
        ] {
            assert_eq!(sh(folder, &format!("{variables} {run} ./main")), expected);
        }
    }
}

#[test]
fn a_stub_refuses_what_it_cannot_express() {
    let stub = |machine, soname: &str| Stub {
        machine,
        soname: soname.into(),
        ..Stub::default()
    };
    assert!(stub(62, "liba.so").to_bytes().is_ok());
    for bad in [stub(3, "liba.so"), stub(62, ""), stub(62, "a\0b")] {
        assert!(bad.to_bytes().is_err());
    }
}

#[test]
fn the_scan_follows_tables_wherever_an_editor_put_them() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("big.c"), "const char big[6 << 20] = {1};").unwrap();
    let path = folder.join("x.so");
    for flags in ["big.c", "big.c -fuse-ld=lld"] {
        let mut needed = vec!["libc.so.6".to_owned()];
        library(folder, flags);
        for round in 0..3 {
            let expected = Linkage {
                machine: 62,
                soname: Some("libx.so.1".into()),
                needed: needed.clone(),
                is_program: false,
            };
            let bytes = fs::read(&path).unwrap();
            assert_eq!(scan(&mut &bytes[..]).unwrap().as_ref(), Some(&expected));
            assert_eq!(
                scan::scan_with_edge(&mut &bytes[..], 8192).unwrap(),
                Some(expected)
            );
            needed.insert(0, format!("libadded{round}.so"));
            let edits = Edits {
                add_needed: needed[..1].to_vec(),
                ..Edits::default()
            };
            patch(&path, &path, &edits).unwrap();
        }
    }
    let bytes = library(folder, "big.c");
    let error = scan::scan_with_edge(&mut &bytes[..], 16).unwrap_err();
    assert!(error.to_string().contains("very large segment"));
}

#[test]
fn the_scan_reads_only_the_header_of_what_is_no_library() {
    let folder = tempfile::tempdir().unwrap();
    let mut for_a_gpu = library(folder.path(), "");
    for_a_gpu[18] = 224;
    for start in [&for_a_gpu[..], b"text"] {
        let mut stream = start.chain(std::io::repeat(0)).take(1 << 30);
        assert_eq!(scan(&mut stream).unwrap(), None);
        assert_eq!((1 << 30) - stream.limit(), 64);
    }
    sh(
        folder.path(),
        "echo 'int main() {}' >m.c; gcc m.c -o m; gcc -static-pie m.c -o static",
    );
    sh(folder.path(), "objcopy --only-keep-debug x.so debug");
    let scanned = |name| scan(&mut fs::File::open(folder.path().join(name)).unwrap()).unwrap();
    assert!(scanned("m").unwrap().is_program);
    assert_eq!((scanned("static"), scanned("debug")), (None, None));
}

#[test]
fn damage_gives_an_error_or_a_readable_file_and_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let whole = library(folder, "-s -Wl,--hash-style=both -fuse-ld=lld");
    let (input, output) = (folder.join("in"), folder.join("out"));
    let edits = Edits {
        add_needed: vec!["libshim.so".into()],
        set_rpath: Some("$ORIGIN".into()),
        rename_dynamic_symbols: [("one", "uno"), ("puts", "say")]
            .map(|(a, b)| (a.into(), b.into()))
            .into(),
        ..Edits::default()
    };
    let mut refused = 0;
    let cases = (0..whole.len()).flat_map(|at| [(at, 0xff), (at, 0x01)]);
    let full = std::env::var_os("RULES_ACCEL_FULL").is_some();
    for (at, flip) in cases.step_by(if full { 1 } else { 5 }) {
        let mut bytes = whole.clone();
        bytes[at] ^= flip;
        let _ = scan(&mut &bytes[..]);
        let _ = scan(&mut &bytes[..at]);
        fs::write(&input, bytes).unwrap();
        if patch(&input, &output, &edits).is_ok() {
            let tables = Tables::read(&Image::open(&output).unwrap())
                .unwrap()
                .unwrap();
            assert_eq!(tables.needed()[0], "libshim.so");
            fs::remove_file(&output).unwrap();
        } else {
            assert!(!output.exists());
            refused += 1;
        }
        fs::remove_file(&input).unwrap();
    }
    assert!(refused > 20);
}
