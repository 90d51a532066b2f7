use std::{fs, net::Ipv4Addr, os::unix::fs::PermissionsExt};

use lurkt_proto::{
    Refusal,
    operate::{Action, Peer},
};
use serde_json::{Value, json};

use super::*;

#[test]
fn an_act_is_one_private_line_whatever_its_text() {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::new(dir.path(), 1 << 20, Counter::default());
    let subject = "a\"}\n\u{1b}[2J";
    audit.note(act(subject));
    audit.flush();
    let [mut line] = read(dir.path(), "audit.log").try_into().unwrap();
    assert!(line["time"].take().as_str().unwrap().ends_with('Z'));
    let expected = json!({
        "version": 1, "time": null, "tenant": "default", "member": "operator", "peer": "admin.sock",
        "action": "revoke", "subject": subject, "outcome": "ok", "count": 1,
    });
    assert_eq!(line, expected);
    let file = fs::metadata(dir.path().join("audit.log")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn repeats_from_one_machine_are_counted_and_acts_are_not() {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::new(dir.path(), 1 << 20, Counter::default());
    (0..1000).for_each(|port| audit.note(refusal(1, port)));
    (0..2).for_each(|_| audit.note(act("edge")));
    audit.end_second();
    audit.flush();
    let lines = read(dir.path(), "audit.log");
    let counts: Vec<_> = lines.iter().map(|line| &line["count"]).collect();
    assert_eq!(counts, [1, 1, 1, 999]);
    assert_eq!(lines[3]["outcome"], "bad_link");
}

#[test]
fn a_flood_from_many_machines_takes_few_lines_and_is_all_counted() {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::new(dir.path(), 1 << 20, Counter::default());
    (0..10_000).for_each(|machine| audit.note(refusal(machine, 1)));
    audit.end_second();
    audit.flush();
    let lines = read(dir.path(), "audit.log");
    assert_eq!(lines.len(), DETAILED + 2);
    let counts = lines.iter().map(|line| line["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 10_000);
}

#[test]
fn refusals_lose_their_address_after_64_and_their_member_after_64_more() {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::new(dir.path(), 1 << 20, Counter::default());
    for number in 0..129 {
        let mut line = refusal(number, 1);
        line.member = Some(number.to_string());
        audit.note(line);
    }
    audit.flush();
    let lines = read(dir.path(), "audit.log");
    assert_eq!(lines.len(), 129);
    for (number, line) in lines.iter().enumerate() {
        let details = [line["peer"].is_string(), line["member"].is_string()];
        assert_eq!(details, [number < 64, number < 128], "{line}");
    }
}

#[test]
fn a_file_is_rotated_once_it_has_its_size_and_six_are_kept() {
    let dir = tempfile::tempdir().unwrap();
    let (files, path) = (Files::new(dir.path(), 1000), dir.path().join("audit.log"));
    for (len, after) in [(999, 999), (1, 1000), (1, 1)] {
        files.append(&vec![b'\n'; len], false).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().len(), after);
    }
    let audit = Audit::new(dir.path(), 1, Counter::default());
    for _ in 0..8 {
        audit.note(act("edge"));
        audit.flush();
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 6);
}

#[test]
fn rotation_bounds_the_size_and_keeps_acts() {
    let dir = tempfile::tempdir().unwrap();
    let audit = Audit::new(dir.path(), 1000, Counter::default());
    audit.note(act("edge"));
    for _ in 0..200 {
        audit.note(refusal(1, 1));
        audit.end_second();
        audit.flush();
    }
    let files = fs::read_dir(dir.path()).unwrap();
    assert!(
        files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
            < 6000
    );
    let [line] = read(dir.path(), "audit.acts").try_into().unwrap();
    assert_eq!(line["subject"], "edge");
}

#[test]
fn a_failed_write_is_counted_and_a_torn_line_stays_alone() {
    let (dir, lost) = (tempfile::tempdir().unwrap(), Counter::default());
    let (audit, path) = (
        Audit::new(dir.path(), 1 << 20, lost.clone()),
        dir.path().join("audit.log"),
    );
    fs::create_dir(&path).unwrap();
    audit.note(act("lost"));
    audit.flush();
    assert_eq!(lost.get(), 1);

    fs::remove_dir(&path).unwrap();
    fs::write(&path, "{\"vers").unwrap();
    audit.note(act("kept"));
    audit.flush();
    let text = fs::read_to_string(&path).unwrap();
    let line: Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    assert_eq!(line["subject"], "kept");
}

fn act(subject: &str) -> Line {
    let peer = Peer {
        id: 1,
        tenant: "default".into(),
        name: "operator".into(),
        admin: true,
    };
    Line::new(
        Some(&peer),
        Origin::Admin,
        Some(Action::Revoke),
        subject.into(),
        Outcome::Ok,
    )
}

fn refusal(machine: u32, port: u16) -> Line {
    let origin = Origin::Tcp((Ipv4Addr::from(127 << 24 | machine), port).into());
    Line::new(
        None,
        origin,
        Some(Action::Link),
        String::new(),
        Outcome::Refused(Refusal::BadLink),
    )
}

fn read(dir: &Path, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(dir.join(name)).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
