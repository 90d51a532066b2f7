//! The state folder, and the Service that is started on it.

mod folder;
mod init;
mod launcher;
mod meta;
mod passphrase;

pub use self::{
    init::init,
    meta::{Meta, Sealing},
};
