//! Proves that a directory of libraries will load, by reading files only.
