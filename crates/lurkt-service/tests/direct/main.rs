//! The Service with no host: what depends on the clock, the caller or the shape of a batch.

mod admin;
mod batches;
mod callers;
mod mutation;
mod rig;
mod sealing;
mod tickets;
mod wiping;
