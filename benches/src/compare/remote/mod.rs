//! A Service under `lurkt serve`, and the way to it.

mod delay;
mod state;

pub(crate) use self::{delay::Delay, state::State};
