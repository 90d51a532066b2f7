//! The config file.

use std::{fs, path::Path};

use crate::support::{Engine, Serving, Site};

#[test]
fn the_documented_file_is_valid_as_any_editor_saves_it() {
    let reference = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/cli.md");
    let reference = fs::read_to_string(reference).unwrap();
    let sample = reference
        .split("```")
        .find_map(|block| block.strip_prefix("toml\n"))
        .unwrap();
    let site = Site::empty();
    for text in [
        sample.to_owned(),
        format!("\u{feff}{}", sample.replace('\n', "\r\n")),
    ] {
        site.write("lurkt.toml", text);
        site.ok("config check lurkt.toml");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let site = Site::new();
    for (line, mention) in [
        ("lisen = 'a.test:1'", "unknown field `lisen`"),
        ("[tls]", "unknown field `tls`"),
        ("listen = 7443", "in quotes"),
        ("listen = ['7443']", "HOST:PORT"),
        ("host = 'moon'", "sgx-sim"),
        ("tickets = 'yes'", "stateless"),
        ("workers = 0", "from 1"),
        ("ticket_lifetime = '6h'", "604800"),
        ("ticket_capacity = -1", "from 0"),
        ("metrics = 'on'", "off"),
        ("listen", "="),
    ] {
        site.write("lurkt.toml", format!("# settings\n\n{line}\n"));
        let message = site.fails("config check lurkt.toml", 3, mention);
        assert!(message.contains("lurkt.toml: line 3: "), "{message}");
    }
    site.fails("serve --config lurkt.toml", 3, "line 3");
    site.fails("config check absent.toml", 3, "no such file");
}

#[test]
fn settings_take_effect_and_flags_override_them() {
    let site = Site::certified();
    for (tickets, resumes) in [
        ("tickets = 'stateless'", true),
        ("ticket_capacity = 0", false),
    ] {
        site.write(
            "lurkt.toml",
            format!("listen = '127.0.0.1:0'\nmetrics = 'off'\n{tickets}"),
        );
        let server = Serving::start(&mut site.command("serve --config lurkt.toml"));
        assert_eq!(server.printed("Metrics"), Some("off"));
        let engine = Engine::start(&site.add_engine(&resumes.to_string(), &server));
        let check = site.run(&format!("check {} --ca ca.pem", engine.address));
        assert_eq!(check.status.success(), resumes);
    }
    let line = "serve --config lurkt.toml --listen unix:link.sock --metrics 127.0.0.1:0";
    let server = Serving::start(&mut site.command(line));
    assert!(server.address().ends_with("link.sock"));
    assert_ne!(server.printed("Metrics"), Some("off"));
}

#[test]
fn numbers_and_the_file_go_up_to_their_limits() {
    let site = Site::empty();
    let check = |text: String, complaint: Option<&str>| {
        site.write("lurkt.toml", text);
        match complaint {
            Some(mention) => site.fails("config check lurkt.toml", 3, mention),
            None => site.ok("config check lurkt.toml"),
        }
    };
    for (name, least, most) in [
        ("workers", 1, 1024),
        ("ticket_capacity", 0, 1 << 26),
        ("ticket_lifetime", 1, 7 * 24 * 60 * 60),
    ] {
        let range = format!("from {least} to {most}");
        for (within, past) in [(least, least - 1), (most, most + 1)] {
            check(format!("{name} = {within}"), None);
            check(format!("{name} = {past}"), Some(&range));
        }
    }
    check("#".repeat(1 << 20), None);
    check("#".repeat((1 << 20) + 1), Some("over 1048576 bytes"));
}
