//! eksfix finds out why Amazon EKS nodes do not join, and fixes it.

mod analysis;
mod change;
mod cloud;
mod collect;
mod formats;
mod iac;
mod plan;
mod rules;
#[cfg(test)]
mod testing;
mod world;

fn main() {}
