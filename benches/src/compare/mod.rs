//! The `compare` command. `docs/performance.md` describes its method.

mod args;
mod bench;
mod build;
mod cpus;
mod interrupt;
mod load;
mod process;
mod remote;
mod report;
mod sections;
mod servers;
mod workload;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Parser;

use self::{
    args::{Args, Hidden},
    bench::Bench,
    report::Measured,
};

/// Runs the command that the process's arguments describe.
pub fn main() -> ExitCode {
    let Err(error) = run(Args::parse()) else {
        return ExitCode::SUCCESS;
    };
    // After Ctrl-C, whatever failed only followed from it.
    eprintln!("\nerror: {:#}", interrupt::check().err().unwrap_or(error));
    ExitCode::FAILURE
}

fn run(args: Args) -> Result<()> {
    if let Some(Hidden::Engine(engine)) = &args.hidden {
        return engine.run();
    }
    interrupt::catch()?;
    let bench = Bench::new(args)?;
    if let Some(seconds) = bench.args.hold {
        return sections::hold(&bench, Duration::from_secs(seconds));
    }

    let sections = bench.args.sections();
    for section in &sections {
        section.prepare(&bench)?;
    }
    for section in sections {
        let start = Instant::now();
        let measured = Measured::new(section.run(&bench)?, bench.take_versions())?;
        println!("{measured}");
        eprintln!("{section}: done in {:.0?}", start.elapsed());
        if bench.args.writes() {
            report::save(&bench.args.docs(), section, measured)?;
        }
    }
    Ok(())
}
