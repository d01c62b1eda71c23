//! Reads AWS, Kubernetes, logs and files into a World.

pub mod declared;
pub mod logged;
pub mod stacks;
