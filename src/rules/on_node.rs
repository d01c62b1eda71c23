//! What to run on a node that does not join.

use crate::world::*;

pub fn commands(_world: &World, _group: &Group) -> Vec<String> {
    Vec::new()
}
