//! The fixed-point planner and the saved plan.

mod model;

pub use self::model::*;
