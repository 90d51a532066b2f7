//! A Service under `lurkt serve`, and the way to it.

mod delay;
mod fleet;
mod state;

pub(crate) use self::{delay::Delay, fleet::Fleet, state::State};
