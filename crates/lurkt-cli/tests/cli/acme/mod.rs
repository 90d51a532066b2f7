//! `lurkt cert acme`, and the Engines that answer its challenges. Every CA here is on loopback.

mod client;
mod command;
mod engine;
mod mock;
mod pebble;

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::Site;

/// A child process that writes to a log, and is killed when this is dropped.
struct Running(Child);

impl Running {
    fn start(site: &Site, log: &str, command: &mut Command) -> Self {
        let log = File::create(site.path(log)).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        Self(command.spawn().expect("the program is installed"))
    }

    fn stop(mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Writes `./hook`, which notes its arguments in `hook.log` and then runs `script`.
fn write_hook(site: &Site, script: &str) {
    site.write("hook.log", "");
    let script = format!("#!/bin/sh\necho \"$@\" >> hook.log\n{script}\n");
    site.write("hook", script);
    fs::set_permissions(site.path("hook"), fs::Permissions::from_mode(0o700)).unwrap();
}

/// What the hook was asked to do, without the values.
fn hook_calls(site: &Site) -> Vec<String> {
    let call = |line: &str| line.rsplit_once(' ').unwrap().0.to_owned();
    site.read("hook.log").lines().map(call).collect()
}
