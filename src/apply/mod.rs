//! Makes changes in the account, journals them, and takes them back.

pub mod journal;
mod send;
pub mod undo;
mod writer;

pub use self::writer::{Pauses, Writer};
