//! The likely causes of a failure that no rule explains.

use super::Candidate;
use crate::world::*;

pub fn rank(_world: &World, _group: Option<&Group>, _symptom: &str) -> Vec<Candidate> {
    Vec::new()
}
