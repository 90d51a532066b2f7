//! Handshakes per second of server time, in memory.
//!
//! Cases are named `handshakes/SUITE/HANDSHAKE/SERVER`. A server is on aws-lc-rs and in process
//! unless its name says otherwise.

mod common;

use std::time::Duration;

use criterion::{BenchmarkId, Throughput};
use lurkt_benches::{Case, Handshakes, Suite};

fn main() {
    let mut criterion = common::criterion(Duration::from_millis(1200));
    for &suite in Suite::TABLE_II {
        let mut group = criterion.benchmark_group(format!("handshakes/{}", suite.name));
        group.throughput(Throughput::Elements(1));
        for case in Case::for_handshakes(suite) {
            let id = BenchmarkId::new(case.handshake.to_string(), case.server);
            common::add(&mut group, id, || Handshakes::new(case), Handshakes::run);
        }
    }
    criterion.final_summary();
}
