//! The Service on every host, with requests made by hand.

mod admin;
mod flights;
mod floods;
mod freshness;
mod halves;
mod hellos;
mod modes;
mod resumption;
mod rig;
mod schedule;
