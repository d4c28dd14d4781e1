//! The machine code of a `fopen64` that sends one file name into the bundle. In C:
//!
//! ```c
//! FILE *redirect(const char *path, const char *mode) {
//!     Dl_info self;
//!     // Longer than PATH_MAX, so that a path which is cut short fails to open.
//!     char buffer[0x1010], *slash;
//!     if (path && path[0] == '/' && !strcmp(strrchr(path, '/') + 1, FILE_NAME)
//!         && dladdr(FILE_NAME, &self) && (slash = strrchr(self.dli_fname, '/'))) {
//!         snprintf(buffer, sizeof buffer, "%.*s/%s", slash - self.dli_fname, self.dli_fname, TARGET);
//!         path = buffer;
//!     }
//!     return fopen64(path, mode);
//! }
//! ```

use super::identity::Cpu;

/// An exported function that behaves as `fopen64`, except that an absolute path whose last
/// component is `file_name` opens `target`, which is relative to the stub's own folder.
#[derive(Debug, Clone, Default)]
pub struct Redirect {
    pub symbol: String,
    pub file_name: String,
    pub target: String,
}

/// The functions that it calls, in the order of their slots in the global offset table.
pub(super) const IMPORTS: [&str; 5] = ["strrchr", "strcmp", "dladdr", "snprintf", "fopen64"];
/// Where they come from. Before glibc 2.34, `dladdr` was not in libc.
pub(super) const LIBRARIES: [&str; 2] = ["libdl.so.2", "libc.so.6"];
const FORMAT: &str = "%.*s/%s";

/// What an instruction refers to, relative to itself.
#[derive(Clone, Copy)]
enum To {
    Nothing,
    /// The slot of one of [`IMPORTS`].
    Slot(u64),
    Format,
    FileName,
    Target,
    /// The first instruction of the second part of the code, which opens the file.
    Open,
}

use To::{FileName, Format, Nothing, Open, Target};
const STRRCHR: To = To::Slot(0);
const STRCMP: To = To::Slot(1);
const DLADDR: To = To::Slot(2);
const SNPRINTF: To = To::Slot(3);
const FOPEN64: To = To::Slot(4);

/// A reference is a 32-bit displacement after the bytes given. `self` is at `rsp`.
#[rustfmt::skip]
const X86_64: [&[(&[u8], To)]; 2] = [&[
    (b"\x53", Nothing),                         // push rbx
    (b"\x55", Nothing),                         // push rbp
    (b"\x48\x81\xec\x38\x10\x00\x00", Nothing), // sub  rsp, 0x1038
    (b"\x48\x89\xfb", Nothing),                 // mov  rbx, rdi       path
    (b"\x48\x89\xf5", Nothing),                 // mov  rbp, rsi       mode
    (b"\x48\x85\xff", Nothing),                 // test rdi, rdi
    (b"\x0f\x84", Open),                        // jz
    (b"\x80\x3f\x2f", Nothing),                 // cmp  byte [rdi], '/'
    (b"\x0f\x85", Open),                        // jne
    (b"\xbe\x2f\x00\x00\x00", Nothing),         // mov  esi, '/'
    (b"\xff\x15", STRRCHR),                     // call
    (b"\x48\x8d\x78\x01", Nothing),             // lea  rdi, [rax + 1]
    (b"\x48\x8d\x35", FileName),                // lea  rsi
    (b"\xff\x15", STRCMP),                      // call
    (b"\x85\xc0", Nothing),                     // test eax, eax
    (b"\x0f\x85", Open),                        // jnz
    (b"\x48\x8d\x3d", FileName),                // lea  rdi
    (b"\x48\x89\xe6", Nothing),                 // mov  rsi, rsp
    (b"\xff\x15", DLADDR),                      // call
    (b"\x85\xc0", Nothing),                     // test eax, eax
    (b"\x0f\x84", Open),                        // jz
    (b"\x48\x8b\x3c\x24", Nothing),             // mov  rdi, [rsp]     dli_fname
    (b"\xbe\x2f\x00\x00\x00", Nothing),         // mov  esi, '/'
    (b"\xff\x15", STRRCHR),                     // call
    (b"\x48\x85\xc0", Nothing),                 // test rax, rax
    (b"\x0f\x84", Open),                        // jz
    (b"\x4c\x8d\x0d", Target),                  // lea  r9
    (b"\x4c\x8b\x04\x24", Nothing),             // mov  r8, [rsp]
    (b"\x48\x89\xc1", Nothing),                 // mov  rcx, rax
    (b"\x4c\x29\xc1", Nothing),                 // sub  rcx, r8        the folder's length
    (b"\x48\x8d\x15", Format),                  // lea  rdx
    (b"\xbe\x10\x10\x00\x00", Nothing),         // mov  esi, 0x1010
    (b"\x48\x8d\x5c\x24\x20", Nothing),         // lea  rbx, [rsp + 32]  path = buffer
    (b"\x48\x89\xdf", Nothing),                 // mov  rdi, rbx
    (b"\x31\xc0", Nothing),                     // xor  eax, eax       no vector arguments
    (b"\xff\x15", SNPRINTF),                    // call
], &[
    (b"\x48\x89\xdf", Nothing),                 // mov  rdi, rbx
    (b"\x48\x89\xee", Nothing),                 // mov  rsi, rbp
    (b"\xff\x15", FOPEN64),                     // call
    (b"\x48\x81\xc4\x38\x10\x00\x00", Nothing), // add  rsp, 0x1038
    (b"\x5d", Nothing),                         // pop  rbp
    (b"\x5b", Nothing),                         // pop  rbx
    (b"\xc3", Nothing),                         // ret
]];

const LDR_X16: u32 = 0x5800_0010;
const BLR_X16: (u32, To) = (0xd63f_0200, Nothing);

/// A reference is a count of words in bits 5 to 23. `self` is at `sp`.
#[rustfmt::skip]
const AARCH64: [&[(u32, To)]; 2] = [&[
    (0xa9be_7bfd, Nothing),       // stp  x29, x30, [sp, #-32]!
    (0x9100_03fd, Nothing),       // mov  x29, sp
    (0xa901_53f3, Nothing),       // stp  x19, x20, [sp, #16]
    (0xd140_07ff, Nothing),       // sub  sp, sp, #0x1000
    (0xd100_c3ff, Nothing),       // sub  sp, sp, #0x30
    (0xaa00_03f3, Nothing),       // mov  x19, x0        path
    (0xaa01_03f4, Nothing),       // mov  x20, x1        mode
    (0xb400_0000, Open),          // cbz  x0
    (0x3940_0002, Nothing),       // ldrb w2, [x0]
    (0x7100_bc5f, Nothing),       // cmp  w2, #'/'
    (0x5400_0001, Open),          // b.ne
    (0x5280_05e1, Nothing),       // mov  w1, #'/'
    (LDR_X16, STRRCHR), BLR_X16,
    (0x9100_0400, Nothing),       // add  x0, x0, #1
    (0x1000_0001, FileName),      // adr  x1
    (LDR_X16, STRCMP), BLR_X16,
    (0x3500_0000, Open),          // cbnz w0
    (0x1000_0000, FileName),      // adr  x0
    (0x9100_03e1, Nothing),       // mov  x1, sp
    (LDR_X16, DLADDR), BLR_X16,
    (0x3400_0000, Open),          // cbz  w0
    (0xf940_03e0, Nothing),       // ldr  x0, [sp]       dli_fname
    (0x5280_05e1, Nothing),       // mov  w1, #'/'
    (LDR_X16, STRRCHR), BLR_X16,
    (0xb400_0000, Open),          // cbz  x0
    (0x1000_0005, Target),        // adr  x5
    (0xf940_03e4, Nothing),       // ldr  x4, [sp]
    (0xcb04_0003, Nothing),       // sub  x3, x0, x4     the folder's length
    (0x1000_0002, Format),        // adr  x2
    (0xd282_0201, Nothing),       // mov  x1, #0x1010
    (0x9100_83f3, Nothing),       // add  x19, sp, #32   path = buffer
    (0xaa13_03e0, Nothing),       // mov  x0, x19
    (LDR_X16, SNPRINTF), BLR_X16,
], &[
    (0xaa13_03e0, Nothing),       // mov  x0, x19
    (0xaa14_03e1, Nothing),       // mov  x1, x20
    (LDR_X16, FOPEN64), BLR_X16,
    (0x9100_03bf, Nothing),       // mov  sp, x29
    (0xa941_53f3, Nothing),       // ldp  x19, x20, [sp, #16]
    (0xa8c2_7bfd, Nothing),       // ldp  x29, x30, [sp], #32
    (0xd65f_03c0, Nothing),       // ret
]];

/// A string with its NUL, padded so that aarch64 can address the next one in words.
fn literal(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(4), 0);
    bytes
}

impl Redirect {
    pub(super) fn literals(&self) -> Vec<u8> {
        [FORMAT, &self.file_name, &self.target]
            .map(literal)
            .concat()
    }

    /// The function, given its own address and those of the literals and the slots.
    pub(super) fn code(&self, cpu: Cpu, start: u64, literals: u64, slots: u64) -> Vec<u8> {
        let file_name = literals + literal(FORMAT).len() as u64;
        let mut open = start;
        let mut code = Vec::new();
        // The first pass finds where the second part begins.
        for _ in 0..2 {
            let forward = open;
            let distance = |to: To, from: usize| {
                let address = match to {
                    Nothing => return None,
                    To::Slot(index) => slots + 8 * index,
                    Format => literals,
                    FileName => file_name,
                    Target => file_name + literal(&self.file_name).len() as u64,
                    Open => forward,
                };
                Some(address.wrapping_sub(start + from as u64) as u32)
            };
            code.clear();
            for part in 0..2 {
                open = start + code.len() as u64;
                match cpu {
                    Cpu::X86_64 => X86_64[part].iter().for_each(|(bytes, to)| {
                        code.extend(*bytes);
                        let displacement = distance(*to, code.len() + 4);
                        code.extend(displacement.into_iter().flat_map(u32::to_le_bytes));
                    }),
                    Cpu::Aarch64 => AARCH64[part].iter().for_each(|(word, to)| {
                        let words = (distance(*to, code.len()).unwrap_or(0) >> 2) & 0x7ffff;
                        code.extend((word | words << 5).to_le_bytes());
                    }),
                }
            }
        }
        code
    }
}
