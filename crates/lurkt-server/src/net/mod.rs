//! Sockets.

mod listener;
mod socket;
mod unix;

pub use self::unix::{admin_socket, connect_admin};
pub(crate) use self::{
    listener::{Listener, patiently},
    socket::{Origin, Socket},
};
