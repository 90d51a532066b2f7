//! Sockets.

mod unix;

pub use self::unix::{admin_socket, connect_admin};
