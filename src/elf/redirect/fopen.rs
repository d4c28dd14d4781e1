//! The machine code of a `fopen64` that sends one file name into the runtime. In C:
//!
//! ```c
//! FILE *redirect(const char *path, const char *mode) {
//!     Dl_info self;
//!     // Longer than PATH_MAX, so that a path which is cut short fails to open.
//!     char buffer[0x1010], *slash;
//!     if (path && path[0] == '/' && !strcmp(strrchr(path, '/') + 1, NAME)
//!         && dladdr(NAME, &self) && (slash = strrchr(self.dli_fname, '/'))) {
//!         snprintf(buffer, sizeof buffer, "%.*s/%s", slash - self.dli_fname, self.dli_fname, TARGET);
//!         path = buffer;
//!     }
//!     return fopen64(path, mode);
//! }
//! ```

use super::To::{self, End, Format, Name, Nothing, Target};
use super::{BLR_X16, DLADDR, Function, LDR_X16, STRCMP, STRRCHR};

pub(super) const FUNCTION: Function = Function {
    imports: ["strrchr", "strcmp", "dladdr", "snprintf", "fopen64"],
    x86_64: X86_64,
    aarch64: AARCH64,
};
pub(super) const FORMAT: &str = "%.*s/%s";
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
    (b"\x0f\x84", End),                         // jz
    (b"\x80\x3f\x2f", Nothing),                 // cmp  byte [rdi], '/'
    (b"\x0f\x85", End),                         // jne
    (b"\xbe\x2f\x00\x00\x00", Nothing),         // mov  esi, '/'
    (b"\xff\x15", STRRCHR),                     // call
    (b"\x48\x8d\x78\x01", Nothing),             // lea  rdi, [rax + 1]
    (b"\x48\x8d\x35", Name),                    // lea  rsi
    (b"\xff\x15", STRCMP),                      // call
    (b"\x85\xc0", Nothing),                     // test eax, eax
    (b"\x0f\x85", End),                         // jnz
    (b"\x48\x8d\x3d", Name),                    // lea  rdi
    (b"\x48\x89\xe6", Nothing),                 // mov  rsi, rsp
    (b"\xff\x15", DLADDR),                      // call
    (b"\x85\xc0", Nothing),                     // test eax, eax
    (b"\x0f\x84", End),                         // jz
    (b"\x48\x8b\x3c\x24", Nothing),             // mov  rdi, [rsp]     dli_fname
    (b"\xbe\x2f\x00\x00\x00", Nothing),         // mov  esi, '/'
    (b"\xff\x15", STRRCHR),                     // call
    (b"\x48\x85\xc0", Nothing),                 // test rax, rax
    (b"\x0f\x84", End),                         // jz
    (b"\x4c\x8d\x0d", Target),                  // lea  r9
    (b"\x4c\x8b\x04\x24", Nothing),             // mov  r8, [rsp]
    (b"\x48\x89\xc1", Nothing),                 // mov  rcx, rax
    (b"\x4c\x29\xc1", Nothing),                 // sub  rcx, r8        the folder's length
    (b"\x48\x8d\x15", Format(0)),               // lea  rdx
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
    (0xb400_0000, End),           // cbz  x0
    (0x3940_0002, Nothing),       // ldrb w2, [x0]
    (0x7100_bc5f, Nothing),       // cmp  w2, #'/'
    (0x5400_0001, End),           // b.ne
    (0x5280_05e1, Nothing),       // mov  w1, #'/'
    (LDR_X16, STRRCHR), BLR_X16,
    (0x9100_0400, Nothing),       // add  x0, x0, #1
    (0x1000_0001, Name),          // adr  x1
    (LDR_X16, STRCMP), BLR_X16,
    (0x3500_0000, End),           // cbnz w0
    (0x1000_0000, Name),          // adr  x0
    (0x9100_03e1, Nothing),       // mov  x1, sp
    (LDR_X16, DLADDR), BLR_X16,
    (0x3400_0000, End),           // cbz  w0
    (0xf940_03e0, Nothing),       // ldr  x0, [sp]       dli_fname
    (0x5280_05e1, Nothing),       // mov  w1, #'/'
    (LDR_X16, STRRCHR), BLR_X16,
    (0xb400_0000, End),           // cbz  x0
    (0x1000_0005, Target),        // adr  x5
    (0xf940_03e4, Nothing),       // ldr  x4, [sp]
    (0xcb04_0003, Nothing),       // sub  x3, x0, x4     the folder's length
    (0x1000_0002, Format(0)),     // adr  x2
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
