//! The machine code of a `getenv` that gives one variable folders of the runtime. In C:
//!
//! ```c
//! char *redirect(const char *name) {
//!     Dl_info self;
//!     char *value = getenv(name), *slash, *joined;
//!     // A caller may keep what getenv returns, so this is never freed.
//!     if (!strcmp(name, NAME) && dladdr(NAME, &self) && (slash = strrchr(self.dli_fname, '/'))
//!         && asprintf(&joined, value && *value ? FORMATS[1] : FORMATS[0],
//!                     slash - self.dli_fname, self.dli_fname, TARGET, value) >= 0)
//!         value = joined;
//!     return value;
//! }
//! ```

use super::To::{self, End, Format, Name, Nothing, Target};
use super::{BLR_X16, DLADDR, Function, LDR_X16, STRCMP, STRRCHR};

pub(super) const FUNCTION: Function = Function {
    imports: ["strrchr", "strcmp", "dladdr", "asprintf", "getenv"],
    x86_64: X86_64,
    aarch64: AARCH64,
};
const ASPRINTF: To = To::Slot(3);
const GETENV: To = To::Slot(4);

/// The formats for a variable that the process lacks, and for one that it has. Each must name every
/// argument up to its last, if only with a precision of 0.
pub(super) fn formats(targets: &[String], is_search_path: bool) -> Vec<String> {
    let others = targets
        .iter()
        .skip(1)
        .map(|target| format!(":%2$.*1$s/{}", target.replace('%', "%%")));
    let folders = format!("%2$.*1$s/%3$s{}", String::from_iter(others));
    let with_value = if is_search_path {
        format!("{folders}:%4$s")
    } else {
        "%1$.0s%2$.0s%3$.0s%4$s".to_owned()
    };
    vec![folders, with_value]
}

/// A reference is a 32-bit displacement after the bytes given. `self` is at `rsp`.
#[rustfmt::skip]
const X86_64: [&[(&[u8], To)]; 2] = [&[
    (b"\x53", Nothing),                 // push   rbx
    (b"\x55", Nothing),                 // push   rbp
    (b"\x48\x83\xec\x38", Nothing),     // sub    rsp, 0x38
    (b"\x48\x89\xfd", Nothing),         // mov    rbp, rdi       name
    (b"\xff\x15", GETENV),              // call
    (b"\x48\x89\xc3", Nothing),         // mov    rbx, rax       value
    (b"\x48\x89\xef", Nothing),         // mov    rdi, rbp
    (b"\x48\x8d\x35", Name),            // lea    rsi
    (b"\xff\x15", STRCMP),              // call
    (b"\x85\xc0", Nothing),             // test   eax, eax
    (b"\x0f\x85", End),                 // jnz
    (b"\x48\x8d\x3d", Name),            // lea    rdi
    (b"\x48\x89\xe6", Nothing),         // mov    rsi, rsp
    (b"\xff\x15", DLADDR),              // call
    (b"\x85\xc0", Nothing),             // test   eax, eax
    (b"\x0f\x84", End),                 // jz
    (b"\x48\x8b\x3c\x24", Nothing),     // mov    rdi, [rsp]     dli_fname
    (b"\xbe\x2f\x00\x00\x00", Nothing), // mov    esi, '/'
    (b"\xff\x15", STRRCHR),             // call
    (b"\x48\x85\xc0", Nothing),         // test   rax, rax
    (b"\x0f\x84", End),                 // jz
    (b"\x49\x89\xd9", Nothing),         // mov    r9, rbx
    (b"\x4c\x8d\x05", Target),          // lea    r8
    (b"\x48\x8b\x0c\x24", Nothing),     // mov    rcx, [rsp]
    (b"\x48\x89\xc2", Nothing),         // mov    rdx, rax
    (b"\x48\x29\xca", Nothing),         // sub    rdx, rcx       the folder's length
    (b"\x48\x8d\x35", Format(0)),       // lea    rsi
    (b"\x48\x8d\x05", Format(1)),       // lea    rax
    (b"\x48\x85\xdb", Nothing),         // test   rbx, rbx
    (b"\x74\x03", Nothing),             // jz     past the next
    (b"\x80\x3b\x00", Nothing),         // cmp    byte [rbx], 0
    (b"\x48\x0f\x45\xf0", Nothing),     // cmovne rsi, rax
    (b"\x48\x8d\x7c\x24\x20", Nothing), // lea    rdi, [rsp + 32]  joined
    (b"\x31\xc0", Nothing),             // xor    eax, eax       no vector arguments
    (b"\xff\x15", ASPRINTF),            // call
    (b"\x85\xc0", Nothing),             // test   eax, eax
    (b"\x0f\x88", End),                 // js
    (b"\x48\x8b\x5c\x24\x20", Nothing), // mov    rbx, [rsp + 32]
], &[
    (b"\x48\x89\xd8", Nothing),         // mov    rax, rbx
    (b"\x48\x83\xc4\x38", Nothing),     // add    rsp, 0x38
    (b"\x5d", Nothing),                 // pop    rbp
    (b"\x5b", Nothing),                 // pop    rbx
    (b"\xc3", Nothing),                 // ret
]];

/// A reference is a count of words in bits 5 to 23. `self` is at `sp`.
#[rustfmt::skip]
const AARCH64: [&[(u32, To)]; 2] = [&[
    (0xa9be_7bfd, Nothing),       // stp  x29, x30, [sp, #-32]!
    (0x9100_03fd, Nothing),       // mov  x29, sp
    (0xa901_53f3, Nothing),       // stp  x19, x20, [sp, #16]
    (0xd100_c3ff, Nothing),       // sub  sp, sp, #0x30
    (0xaa00_03f4, Nothing),       // mov  x20, x0        name
    (LDR_X16, GETENV), BLR_X16,
    (0xaa00_03f3, Nothing),       // mov  x19, x0        value
    (0xaa14_03e0, Nothing),       // mov  x0, x20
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
    (0xaa13_03e5, Nothing),       // mov  x5, x19
    (0x1000_0004, Target),        // adr  x4
    (0xf940_03e3, Nothing),       // ldr  x3, [sp]
    (0xcb03_0002, Nothing),       // sub  x2, x0, x3     the folder's length
    (0x1000_0001, Format(0)),     // adr  x1
    (0xb400_0093, Nothing),       // cbz  x19, past the next three
    (0x3940_0266, Nothing),       // ldrb w6, [x19]
    (0x3400_0046, Nothing),       // cbz  w6, past the next
    (0x1000_0001, Format(1)),     // adr  x1
    (0x9100_83e0, Nothing),       // add  x0, sp, #32    joined
    (LDR_X16, ASPRINTF), BLR_X16,
    (0x7100_001f, Nothing),       // cmp  w0, #0
    (0x5400_000b, End),           // b.lt
    (0xf940_13f3, Nothing),       // ldr  x19, [sp, #32]
], &[
    (0xaa13_03e0, Nothing),       // mov  x0, x19
    (0x9100_03bf, Nothing),       // mov  sp, x29
    (0xa941_53f3, Nothing),       // ldp  x19, x20, [sp, #16]
    (0xa8c2_7bfd, Nothing),       // ldp  x29, x30, [sp], #32
    (0xd65f_03c0, Nothing),       // ret
]];
