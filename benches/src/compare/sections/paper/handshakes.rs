//! Figures 5 and 6: the overhead of a handshake in memory.

use std::{iter, time::Instant};

use anyhow::Result;
use lurkt::KeyKind;
use lurkt_testkit::TestHost;

use super::{
    overhead,
    published::{Published, TRANSITION},
};
use crate::{
    Case, Configuration, Handshakes, Server, Suite,
    compare::{
        bench::Bench,
        report::{Cell, Figure, Table, Target, Unit, micros, quantile},
    },
};

pub(super) fn run(bench: &Bench, suites: &[Suite]) -> Result<Vec<Table>> {
    let (full, resumed) = Configuration::TABLE_I.split_at(4);
    let name = |configuration: &Configuration| {
        format!("{}, {}", configuration.mode, configuration.handshake)
    };
    let columns = full.iter().map(name).chain(["The paper's worst".into()]);
    let mut fulls = Table::new("paper-full", "Suite", columns).plotted("Handshake overhead, %");
    let mut resumptions = Table::new("paper-resumed", "Suite", resumed.iter().map(name));
    let columns = [
        "The paper's OpenSSL",
        "Stock rustls",
        "Stock rustls on ring",
        "Overhead on ring",
        "With 8,200 cycles",
        "With 17,000 cycles",
    ];
    let mut enclave = Table::new("paper-enclave", "Suite", columns);

    for &suite in suites {
        // A resumption uses no key, so the RSA suites would repeat those of their groups.
        let resumes = !matches!(
            suite.key,
            KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096
        );
        let configurations = if resumes {
            &Configuration::TABLE_I
        } else {
            full
        };
        let on_aws_lc = |&configuration| case(suite, configuration, TestHost::InProcess);
        let on_ring = case(suite, Configuration::DEFAULT, TestHost::Ring);
        let times = Times::measure(bench, configurations.iter().map(on_aws_lc).chain([on_ring]))?;

        let published = Published::of(suite);
        let cell = |case: Case| {
            let overhead = overhead(times.of(case), times.of(case.baseline()));
            Cell::from(overhead.target(Target::AtMost(published.target)))
        };
        let worst = published
            .worst
            .map_or(Cell::Absent, |worst| Cell::Quoted(worst.into()));
        fulls.push(
            suite.name,
            full.iter().map(on_aws_lc).map(cell).chain([worst]),
        );
        if resumes {
            resumptions.push(suite.name, resumed.iter().map(on_aws_lc).map(cell));
        }

        let baselines =
            [on_aws_lc(&Configuration::DEFAULT), on_ring].map(|case| times.of(case.baseline()));
        let rates = baselines.map(|time| time.map(Unit::PerSecond, |time| 1e6 / time));
        let estimates = iter::once(0.0).chain(TRANSITION).map(|transition| {
            overhead(
                &times
                    .of(on_ring)
                    .map(Unit::Micros, |time| time + transition),
                baselines[1],
            )
        });
        let native = Cell::Quoted(format!("{}/s", published.native_rate));
        enclave.push(
            suite.name,
            iter::once(native).chain(rates.into_iter().chain(estimates).map(Cell::from)),
        );
    }
    Ok(vec![fulls, resumptions, enclave])
}

fn case(suite: Suite, Configuration { handshake, mode }: Configuration, host: TestHost) -> Case {
    Case {
        suite,
        handshake,
        server: Server::Acceptor(host, mode),
    }
}

/// The server's time for a handshake, in each of some cases and in their baselines.
struct Times(Vec<(Case, Figure)>);

impl Times {
    fn measure(bench: &Bench, rivals: impl Iterator<Item = Case>) -> Result<Self> {
        let mut cases = Vec::new();
        for case in rivals.flat_map(|case| [case.baseline(), case]) {
            if !cases.contains(&case) {
                cases.push(case);
            }
        }
        let label = format!("paper, handshakes: {}", cases[0].suite.name);
        let mut subjects: Vec<_> = cases.iter().copied().map(Handshakes::new).collect();
        let samples = bench.interleave(&label, &mut subjects, |handshakes| {
            // The median leaves out the handshakes during which the thread lost its CPU.
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.len() < 5 || start.elapsed() < bench.window(40) {
                times.push(micros(handshakes.run(1)));
            }
            Ok(quantile(times, 0.5))
        })?;
        let figures = samples
            .into_iter()
            .map(|times| Figure::new(Unit::Micros, times));
        Ok(Self(cases.into_iter().zip(figures).collect()))
    }

    fn of(&self, case: Case) -> &Figure {
        let found = self.0.iter().find(|(known, _)| *known == case);
        &found.expect("every case that is reported was measured").1
    }
}
