//! The rules.

mod finding;

pub use self::finding::*;
