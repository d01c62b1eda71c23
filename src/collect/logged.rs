//! Stand-ins for what a log tells of and the account no longer holds.

use crate::world::*;

pub fn add_groups(_world: &mut World) {}

pub fn caller_to_read(_world: &World) -> Option<Principal> {
    None
}
