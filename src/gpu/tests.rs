//! What the command line does not reach: the two ways to list targets, and many damaged files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::codec::{Effort, Header, Packer};
use super::fatbin::{CodeObject, encode_table};
use super::prune::Pruning;
use super::*;

fn gpu(name: &str) -> Gfx {
    name.parse().unwrap()
}
use crate::elf::{self, Edits, Image, Patch, Piece};

fn plain(targets: &[&str], size: u64) -> Vec<u8> {
    let object = |(target, index): (&&str, u64)| CodeObject {
        name: format!("hipv4-amdgcn-amd-amdhsa--{target}"),
        offset: 512 + index * size,
        size,
    };
    let mut bytes = encode_table(&targets.iter().zip(0..).map(object).collect::<Vec<_>>());
    bytes.resize(512, 0);
    let mut random = fastrand::Rng::with_seed(1);
    bytes.extend((0..size * targets.len() as u64).map(|_| random.u8(..)));
    bytes
}

fn compressed(plain: &[u8]) -> Vec<u8> {
    let like = Header::read(&mut &[&[3, 0, 1, 0, 99][..], &[0; 23]].concat()[..]).unwrap();
    let fill = |out: &mut dyn io::Write| Ok(out.write_all(plain)?);
    Packer::default()
        .pack(&like, plain.len() as u64, Effort::Quick, fill)
        .unwrap()
}

/// A library that registers `fatbins`, and holds `decoy` among its constants.
fn library(folder: &Path, fatbins: &[Vec<u8>], decoy: &[u8]) -> PathBuf {
    fs::write(folder.join("decoy"), decoy).unwrap();
    let mut source = ".section .rodata\n.byte 1\n.incbin \"decoy\"\n".to_owned();
    for (index, fatbin) in fatbins.iter().enumerate() {
        fs::write(folder.join(index.to_string()), fatbin).unwrap();
        source += &format!(
            ".section .hip_fatbin, \"a\"\n.balign 8\nb{index}: .incbin \"{index}\"\n\
             .section .hipFatBinSegment, \"aw\"\n.long 0x48495046, 1\n.quad b{index}, 0\n"
        );
    }
    fs::write(folder.join("x.s"), source).unwrap();
    let flags = "-shared -nostdlib -s x.s -o x.so -Wl,-soname,libx.so,-z,noexecstack,-z,norelro,-z,noseparate-code";
    let status = Command::new("gcc")
        .args(flags.split(' '))
        .current_dir(folder)
        .status();
    assert!(status.unwrap().success());
    folder.join("x.so")
}

fn names(targets: &[&str]) -> BTreeSet<String> {
    targets.iter().map(|target| (*target).to_owned()).collect()
}

/// Gives at most that many bytes at a time.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1 as u64).read(buffer)
    }
}

#[test]
fn a_stream_and_a_file_give_the_same_targets() {
    let folder = tempfile::tempdir().unwrap();
    let fatbins = [
        plain(&["gfx90a:xnack+", "gfx90a:xnack-"], 700_000),
        compressed(&plain(&["gfx942", "gfx11-generic"], 600_000)),
        compressed(&plain(&["gfx803"], 10)),
        plain(&["gfx1030"], 10),
    ];
    let decoy = [
        &plain(&["gfx900"], 10)[..],
        b"CCOB\0__CLANG_OFFLOAD_BUNDLE__\0",
    ]
    .concat();
    let path = library(folder.path(), &fatbins, &decoy);
    let all = names(&["gfx90a", "gfx942", "gfx11-generic", "gfx803", "gfx1030"]);
    let on_disk = |gpus: &[Gfx]| embedded_targets(&Image::open(&path).unwrap(), gpus).unwrap();
    assert_eq!(on_disk(&[]), all);
    assert_eq!(on_disk(&[gpu("gfx900")]), all);
    assert_eq!(on_disk(&[gpu("gfx90a")]), names(&["gfx90a"]));
    let bytes = fs::read(&path).unwrap();
    for step in [13, 4096, usize::MAX] {
        let mut sniffer = Sniffer::new(Trickle(&bytes, step));
        assert!(elf::scan(&mut sniffer).unwrap().is_some());
        assert_eq!(sniffer.finish().unwrap(), all);
    }
}

#[test]
fn a_stream_that_is_no_library_is_not_read() {
    let fatbin = plain(&["gfx900"], 10);
    let mut stream = fatbin.chain(io::repeat(0)).take(1 << 30);
    assert_eq!(Sniffer::new(&mut stream).finish().unwrap(), names(&[]));
    assert!((1 << 30) - stream.limit() < 1 << 20);
}

#[test]
fn a_gpu_loads_its_own_code_its_generic_target_or_spirv() {
    assert!(gpu("gfx942").runs_any(["gfx90a", "gfx942"]));
    assert!(gpu("gfx950").runs_any(["gfx9-4-generic"]));
    assert!(gpu("gfx90a").runs_any(["amdgcnspirv"]));
    assert!(!gpu("gfx90a").runs_any(["gfx9-generic", "gfx9-4-generic", "gfx908"]));
    assert!(!gpu("gfx1250").runs_any(["gfx12-generic"]));
}

#[test]
fn a_wrong_rewrite_is_caught_before_the_output_appears() {
    let folder = tempfile::tempdir().unwrap();
    let fatbin = plain(&["gfx90a", "gfx942"], 20_000);
    let path = library(folder.path(), &[fatbin.clone(), fatbin], b"");
    let (image, output) = (Image::open(&path).unwrap(), folder.path().join("out"));
    let faults: [fn(&mut elf::Repack); 2] = [
        |repack| {
            repack.items[1]
                .pieces
                .push((10_000, Piece::New(b"wrong".to_vec())))
        },
        |repack| repack.pointers.truncate(1),
    ];
    for fault in faults {
        let mut plan = Pruning::new(&image, &[gpu("gfx942")]).unwrap();
        fault(plan.repack.as_mut().unwrap());
        let patch = Patch {
            image: &image,
            edits: &Edits::default(),
            repack: plan.repack.as_ref(),
        };
        let error = patch
            .write(&output, |written| plan.verify(written))
            .unwrap_err();
        assert!(error.to_string().contains("the edited copy is wrong"));
        assert!(!output.exists());
    }
}

#[test]
fn damage_gives_an_error_or_a_readable_file_and_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let small = plain(&["gfx90a", "gfx942"], 40);
    let fatbins = [compressed(&small), small, plain(&["gfx803"], 13_000)];
    let whole = fs::read(library(folder.path(), &fatbins, b"")).unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    let gpus = [gpu("gfx942")];
    let step = if std::env::var_os("RULES_ACCEL_FULL").is_some() {
        1
    } else {
        7
    };
    let outside_code = (0..2500).chain(whole.len() - 1500..whole.len());
    let (mut refused, mut shrunk) = (0, 0);
    for (at, flip) in outside_code
        .flat_map(|at| [(at, 0xff), (at, 0x01)])
        .step_by(step)
    {
        let mut bytes = whole.clone();
        bytes[at] ^= flip;
        Sniffer::new(&bytes[..]).finish().unwrap();
        fs::write(&input, bytes).unwrap();
        if patch(&input, &output, &Edits::default(), &gpus).is_ok() {
            let image = Image::open(&output).unwrap();
            if output.metadata().unwrap().len() < whole.len() as u64 {
                assert!(!embedded_targets(&image, &[]).unwrap().contains("gfx803"));
                shrunk += 1;
            }
            fs::remove_file(&output).unwrap();
        } else {
            assert!(!output.exists());
            refused += 1;
        }
    }
    assert!(refused > 20 && shrunk > 20, "{refused} {shrunk}");
}
