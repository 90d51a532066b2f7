//! `lurkt init --tpm` and `lurkt reseal`.

use crate::support::Site;

#[test]
fn a_passphrase_is_added_changed_and_removed() {
    let site = Site::new();
    site.ok("key generate site");
    site.write("one", "open sesame\n");
    site.write("two", "open barley\n");
    let said = site.ok("reseal --new-passphrase-file one");
    assert!(said.contains("sealed with a passphrase"), "{said}");
    assert!(
        said.contains("still protected only by file modes"),
        "{said}"
    );
    site.fails("reseal --unsealed", 6, "--state-passphrase-file");
    site.ok("reseal --state-passphrase-file one --new-passphrase-file two");
    site.fails("key list --state-passphrase-file one", 6, "wrong");
    let unsealed = site.json("reseal --state-passphrase-file two --unsealed");
    assert_eq!(unsealed["at_rest"], "protected only by file modes");
    assert_eq!(site.json("key list")[0]["name"], "site");
    assert_eq!(
        (site.mode("state/root"), site.mode("state/state.toml")),
        (0o600, 0o600)
    );
}

#[test]
fn an_unclear_or_untimely_reseal_is_refused() {
    let site = Site::new();
    site.write("one", "open sesame\n");
    site.fails("reseal", 2, "--unsealed");
    site.fails("reseal --unsealed --tpm nowhere", 2, "cannot be used with");
    site.fails("reseal --unsealed --pcrs 7", 2, "--pcrs");
    site.fails("reseal --new-passphrase-file absent", 3, "absent");
    site.fails(
        "reseal --unsealed --credential state/operator.toml",
        2,
        "--state",
    );
    site.fails("init --state new --pcrs 7", 2, "--tpm");
    site.fails("init --state new --tpm nowhere --pcrs 24", 2, "not a PCR");
    site.fails(
        "init --state new --tpm nowhere --state-passphrase-file one",
        2,
        "both",
    );
    let cause = if cfg!(feature = "tpm") {
        "names no TPM"
    } else {
        "--features tpm"
    };
    site.fails("init --state new --tpm nowhere", 6, cause);
    assert!(!site.path("new").exists());
    let _server = site.serve("");
    site.fails("reseal --new-passphrase-file one", 6, "stop `lurkt serve`");
    assert_eq!(
        site.json("status")["at_rest"],
        "protected only by file modes"
    );
}

#[cfg(feature = "tpm")]
#[test]
#[ignore = "needs swtpm"]
fn a_state_on_a_tpm_needs_no_flags_and_survives_a_planned_upgrade() {
    let (site, mut chip) = (Site::empty(), lurkt_testkit::Swtpm::start());
    let made = site.json(&format!("init --tpm {}", chip.tcti()));
    let at_rest = "sealed to a software TPM and its PCRs 0,2,4,7 (swtpm's files open it)";
    assert_eq!(made["at_rest"], at_rest);
    site.ok("key generate site");
    let server = site.serve("");
    assert!(server.printed("State").unwrap().ends_with(at_rest));
    chip.extend(4);
    assert_eq!(site.json("key list")[0]["name"], "site");
    server.stop(rustix::process::Signal::TERM);
    site.fails("key list", 6, "PCR 4 changed");
    site.fails("reseal --unsealed", 6, "PCR 4 changed");
    chip.stop();
    site.fails("key list", 6, "cannot open the TPM");
    assert_eq!(site.json("status")["at_rest"], at_rest);
    chip.restart();

    assert!(
        site.ok("reseal --tpm --pcrs none")
            .contains("whatever has booted")
    );
    chip.extend(4);
    site.fails("reseal --tpm", 2, "at present they are none");
    site.ok("reseal --tpm --pcrs 0,2,4,7");

    site.write("spare", "open sesame\n");
    site.ok("reseal --new-passphrase-file spare");
    chip.extend(4);
    site.ok(&format!(
        "reseal --state-passphrase-file spare --tpm={}",
        chip.tcti()
    ));
    site.fails("key list --state-passphrase-file spare", 6, "no passphrase");
    assert_eq!(site.json("key list")[0]["name"], "site");
    chip.restart();
    site.fails("key list", 6, "PCR 4 changed");
}
