//! Measures lurkt beside stock rustls, in the experiments of the LURK-T paper's section VI.
//!
//! A [`Case`] says what to measure. [`Handshakes`] runs it in memory and [`Https`] over loopback.
//! Each is set up once and can be run many times, so that cases can take turns:
//!
//! ```no_run
//! use lurkt_benches::{Case, Handshakes, Suite};
//!
//! let cases = Case::for_https(Suite::P256).map(Handshakes::new);
//! for _round in 0..10 {
//!     let [stock, lurkt] = cases.each_ref().map(|case| case.run(1000));
//!     println!("{:.2}", lurkt.div_duration_f64(stock));
//! }
//! ```
//!
//! Any failure panics, and so does a handshake that is not the one its case describes.

mod case;
mod client;
#[cfg(target_os = "linux")]
pub mod compare;
mod handshakes;
mod https;
mod server;
mod suite;

pub use self::{
    case::{Case, Configuration, Handshake, Library, Server},
    handshakes::Handshakes,
    https::Https,
    suite::Suite,
};

/// The name in every server's certificate.
const SERVER_NAME: &str = "localhost";
