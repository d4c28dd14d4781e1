//! A model of glibc's dynamic loader. It knows files and folders, and nothing of locks or messages.

pub mod file;
pub mod folders;
pub mod process;
pub mod tree;
