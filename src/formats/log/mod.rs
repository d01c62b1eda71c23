//! Reads what a failed run printed.

use crate::world::History;

pub fn read(_input: impl std::io::Read) -> anyhow::Result<History> {
    Ok(History::default())
}
