//! Generated stand-ins for functions of the C library, which lead one name into the runtime.

use super::identity::Cpu;

mod fopen;
mod getenv;

/// An exported function that behaves as the one that it replaces, except for one name.
#[derive(Debug, Clone, Default)]
pub struct Redirect {
    pub symbol: String,
    pub replaces: Replaces,
    pub name: String,
    /// Relative to the stub's own folder. Only a search path has more than one.
    pub targets: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default)]
pub enum Replaces {
    /// An absolute path whose last component is the name opens the target.
    #[default]
    Fopen,
    /// The variable of that name has the targets as its value. Where the process has its own value,
    /// that follows them in a search path, and replaces them in any other variable.
    Getenv { is_search_path: bool },
}

/// One function's machine code, for each CPU in two parts.
struct Function {
    /// The functions that it calls, in the order of their slots in the global offset table.
    imports: [&'static str; 5],
    x86_64: [&'static [(&'static [u8], To)]; 2],
    aarch64: [&'static [(u32, To)]; 2],
}

/// Where the imports come from. Before glibc 2.34, `dladdr` was not in libc.
pub(super) const LIBRARIES: [&str; 2] = ["libdl.so.2", "libc.so.6"];

/// What an instruction refers to, relative to itself.
#[derive(Clone, Copy)]
enum To {
    Nothing,
    /// The slot of one of the imports.
    Slot(u64),
    Name,
    Target,
    Format(usize),
    /// The first instruction of the second part of the code, which every call ends with.
    End,
}

const STRRCHR: To = To::Slot(0);
const STRCMP: To = To::Slot(1);
const DLADDR: To = To::Slot(2);
const LDR_X16: u32 = 0x5800_0010;
const BLR_X16: (u32, To) = (0xd63f_0200, To::Nothing);

/// A string with its NUL, padded so that aarch64 can address the next one in words.
fn literal(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(4), 0);
    bytes
}

impl Redirect {
    fn function(&self) -> &'static Function {
        match self.replaces {
            Replaces::Fopen => &fopen::FUNCTION,
            Replaces::Getenv { .. } => &getenv::FUNCTION,
        }
    }

    pub(super) fn imports(&self) -> [&'static str; 5] {
        self.function().imports
    }

    /// The first `count` of the name, the first target and the formats.
    fn first_literals(&self, count: usize) -> Vec<u8> {
        let formats = match self.replaces {
            Replaces::Fopen => vec![fopen::FORMAT.to_owned()],
            Replaces::Getenv { is_search_path } => getenv::formats(&self.targets, is_search_path),
        };
        let target = self.targets.first().map_or("", String::as_str);
        let all = [&*self.name, target]
            .into_iter()
            .chain(formats.iter().map(String::as_str));
        all.take(count).flat_map(literal).collect()
    }

    pub(super) fn literals(&self) -> Vec<u8> {
        self.first_literals(usize::MAX)
    }

    /// The function, given its own address and those of the literals and the slots.
    pub(super) fn code(&self, cpu: Cpu, start: u64, literals: u64, slots: u64) -> Vec<u8> {
        let literal = |index| literals + self.first_literals(index).len() as u64;
        let function = self.function();
        let mut end = start;
        let mut code = Vec::new();
        // The first pass finds where the second part begins.
        for _ in 0..2 {
            let forward = end;
            let distance = |to: To, from: usize| {
                let address = match to {
                    To::Nothing => return None,
                    To::Slot(index) => slots + 8 * index,
                    To::Name => literal(0),
                    To::Target => literal(1),
                    To::Format(index) => literal(2 + index),
                    To::End => forward,
                };
                Some(address.wrapping_sub(start + from as u64) as u32)
            };
            code.clear();
            for part in 0..2 {
                end = start + code.len() as u64;
                match cpu {
                    Cpu::X86_64 => function.x86_64[part].iter().for_each(|(bytes, to)| {
                        code.extend(*bytes);
                        let displacement = distance(*to, code.len() + 4);
                        code.extend(displacement.into_iter().flat_map(u32::to_le_bytes));
                    }),
                    Cpu::Aarch64 => function.aarch64[part].iter().for_each(|(word, to)| {
                        let words = (distance(*to, code.len()).unwrap_or(0) >> 2) & 0x7ffff;
                        code.extend((word | words << 5).to_le_bytes());
                    }),
                }
            }
        }
        code
    }
}
