//! Fixes as code: snippets, and patches to the files that users keep.

pub mod emit;
pub mod patch;
pub use self::patch::annotate;
