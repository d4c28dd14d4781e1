//! The commands that write a manifest: `init`, `import`, `add` and `remove`.

pub mod add;
pub mod import;
pub mod root_list;
pub mod starter;
