//! `lurkt init`, `lurkt status`, and how commands find and open the state.

use std::{io, process::Stdio, thread};

use crate::support::{Serving, Site, text};

#[test]
fn the_state_is_named_before_or_after_the_command() {
    let site = Site::empty();
    site.fails("key list", 6, "lurkt init");
    site.ok("--state there init");
    assert_eq!(
        (site.mode("there"), site.mode("there/operator.toml")),
        (0o700, 0o600)
    );
    site.fails("init --state there", 6, "already");
    site.ok("key --state there generate site");
    assert_eq!(site.json("key list --state there")[0]["name"], "site");
    let unnamed = site
        .command("status")
        .env_remove("LURKT_STATE")
        .output()
        .unwrap();
    assert_eq!(unnamed.status.code(), Some(2));
    assert!(text(&unnamed.stderr).contains("LURKT_STATE"));
}

#[test]
fn status_tells_what_runs_and_what_protects() {
    let site = Site::certified();
    let stopped = site.ok("status");
    assert!(
        stopped.contains("not running") && stopped.contains("only by file modes"),
        "{stopped}"
    );
    assert_eq!(site.json("status")["running"], false);
    let _server = site.serve("");
    let status = site.json("status");
    assert_eq!(
        (&status["running"], &status["keys"]),
        (&true.into(), &1.into())
    );
    assert!(status["protection"].as_str().unwrap().contains("seccomp"));
}

#[test]
fn a_passphrase_comes_from_a_flag_the_environment_or_systemd() {
    let site = Site::empty();
    site.write("lurkt.passphrase", "open sesame\n");
    site.write("wrong", "open barley\n");
    site.ok("init --state-passphrase-file lurkt.passphrase");
    assert!(site.ok("status").contains("passphrase"));
    site.fails("key list", 6, "--state-passphrase-file");
    site.fails("key list --state-passphrase-file wrong", 6, "wrong");
    let mut generate = site.command("key generate site");
    let generate = generate.env("LURKT_STATE_PASSPHRASE_FILE", "lurkt.passphrase");
    assert!(generate.output().unwrap().status.success());
    let mut serve = site.command("serve --listen 127.0.0.1:0 --metrics off");
    let _server = Serving::start(serve.env("CREDENTIALS_DIRECTORY", site.path("")));
    assert_eq!(site.json("key list")[0]["name"], "site");
}

#[test]
fn with_an_operator_key_the_folder_cannot_administer() {
    let site = Site::empty();
    let key = site.ok("keygen --out operator.key");
    site.fails(&format!("init --operator-key {key}"), 2, "--out");
    let init = format!("init --operator-key {key} --address unix:link.sock --out");
    site.fails(&format!("{init} operator.key"), 8, "never overwritten");
    site.ok(&format!("{init} mine.toml"));
    site.fails("key list", 2, "--credential");
    site.ok("key generate site --state state --credential mine.toml");
    let _server = site.serve("--listen unix:link.sock");
    assert_eq!(site.json("status")["running"], true);
    assert_eq!(
        site.json("key list --credential mine.toml")[0]["name"],
        "site"
    );
    site.ok("init --state other");
    site.fails(
        "key list --state other --credential mine.toml",
        3,
        "another Service",
    );
}

#[test]
fn hosts_that_do_not_fit_are_refused() {
    let site = Site::empty();
    site.fails("init --host sgx", 2, "--enclave");
    site.fails("init --enclave absent.so", 2, "--host");
    assert!(
        !site
            .run("init --host sgx-sim --enclave absent.so")
            .status
            .success()
    );
    site.ok("init");
    site.fails("serve --listen 127.0.0.1:0 --host sgx", 2, "--enclave");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the rig that enclave/check builds"]
fn an_enclave_is_named_only_once() {
    let (site, (enclave, runtime)) = (Site::empty(), lurkt_testkit::enclave::files());
    std::os::unix::fs::symlink(enclave, site.path("enclave.so")).unwrap();
    if runtime.is_absolute() {
        std::os::unix::fs::symlink(runtime, site.path("libsgx_urts_sim.so")).unwrap();
    }
    site.ok("init --host sgx-sim --enclave enclave.so");
    site.ok("key generate site");
    assert!(site.ok("status").contains("only by file modes"));
    site.fails("serve --listen 127.0.0.1:0 --host isolated", 6, "enclave");
    let server = site.serve("");
    let protection = server.printed("Key protection").unwrap();
    assert!(protection.starts_with("nothing") || protection.contains("not SGX"));
    assert_eq!(site.json("key list")[0]["name"], "site");
}

#[test]
fn concurrent_commands_and_a_starting_server_wait_for_each_other() {
    let site = &Site::new();
    let _server = thread::scope(|scope| {
        for writer in 0..6 {
            scope.spawn(move || {
                for key in 0..4 {
                    site.ok(&format!("key generate k{writer}-{key}"));
                }
            });
        }
        site.ok("key list");
        site.serve("")
    });
    assert_eq!(site.json("key list").as_array().unwrap().len(), 24);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let site = Site::certified();
    for line in [
        "key list",
        "status --json",
        "completions bash",
        "key csr site --dns a.test",
    ] {
        let writer = io::pipe().unwrap().1;
        let output = site
            .command(line)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
    }
    assert!(site.ok("completions zsh").contains("--passphrase-file"));
}
