//! Measures lurkt beside its peers, and writes the figures into `docs/performance.md`.

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    lurkt_benches::compare::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the comparison needs Linux")
}
