//! Measures lurkt beside its peers, and writes the figures into `docs/performance.md`.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    lurkt_benches::compare::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("error: the comparison needs Linux");
    ExitCode::FAILURE
}
