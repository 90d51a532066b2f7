//! HTTPS requests per second over loopback, each on a new connection. It needs Linux.
//!
//! Cases are named `https/SUITE/BODY/SERVER`. An iteration is one request from each client.

mod common;

use std::time::Duration;

use criterion::{BenchmarkId, Throughput};
use lurkt_benches::{Case, Https, Suite};

fn main() {
    let mut criterion = common::criterion(Duration::from_millis(1800));
    for &suite in Suite::TABLE_II {
        let mut group = criterion.benchmark_group(format!("https/{}", suite.name));
        group.throughput(Throughput::Elements(CLIENTS));
        for (body, len) in Https::BODIES {
            for case in Case::for_https(suite) {
                common::add(
                    &mut group,
                    BenchmarkId::new(body, case.server),
                    || Https::new(case, len),
                    |https, requests| https.run(CLIENTS, requests),
                );
            }
        }
    }
    criterion.final_summary();
}

/// How many clients run at once, as in the paper.
const CLIENTS: u64 = 10;
