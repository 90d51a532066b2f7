//! A server with its load, and what one stretch of that load costs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Server;
use crate::compare::{
    load::{Load, Visit},
    process::cpu_time,
    report::{micros, quantile},
    workload::Workload,
};

pub(crate) struct UnderLoad {
    pub(crate) server: Server,
    load: Load,
}

impl UnderLoad {
    /// Enough connections at once to keep a server busy.
    pub(crate) const BUSY: usize = 64;

    pub(crate) fn new(server: Server, workload: Workload, parallel: usize) -> Result<Self> {
        let load =
            Load::new(server.address, workload, parallel).with_context(|| failed(&server))?;
        Ok(Self { server, load })
    }

    /// The server is idle at both readings of its clocks, so they cover whole connections.
    pub(crate) fn sample(&self, window: Duration) -> Result<Sample> {
        let (pids, own) = (self.server.pids(), self.server.process.family());
        self.server.placement.client()?.run(|| {
            let (cpu, own_cpu, start) = (cpu_time(&pids)?, cpu_time(&own)?, Instant::now());
            let visits = self
                .load
                .run(window)
                .with_context(|| failed(&self.server))?;
            Ok(Sample {
                elapsed: start.elapsed(),
                cpu: cpu_time(&pids)? - cpu,
                own_cpu: cpu_time(&own)? - own_cpu,
                visits,
            })
        })
    }
}

pub(crate) struct Sample {
    pub(crate) visits: Vec<Visit>,
    elapsed: Duration,
    cpu: Duration,
    /// The part of it that is not a remote Service's.
    own_cpu: Duration,
}

impl Sample {
    /// The server's CPU time for each visit, in µs.
    pub(crate) fn cost(&self) -> f64 {
        micros(self.cpu) / self.visits.len() as f64
    }

    /// The same without its remote Service.
    pub(crate) fn own_cost(&self) -> f64 {
        micros(self.own_cpu) / self.visits.len() as f64
    }

    /// The time that `share` of the connections stay within, in µs.
    pub(crate) fn latency(&self, share: f64, time: fn(&Visit) -> Duration) -> f64 {
        quantile(self.visits.iter().map(|visit| micros(time(visit))), share)
    }

    /// Connections per second on the clock.
    pub(crate) fn rate(&self) -> f64 {
        self.visits.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// The server's CPU time, as a percentage of one CPU.
    pub(crate) fn busy(&self) -> f64 {
        self.cpu.div_duration_f64(self.elapsed) * 100.0
    }
}

fn failed(server: &Server) -> String {
    format!(
        "the load failed. The server's last output:\n{}",
        server.process.log()
    )
}
