//! The disk tier, on a host that reads and changes its files.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use http_body_util::BodyExt;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::{
    cache::outcome,
    support::{Edge, Nginx, Protocol, Rig, SITE, eventually, pattern, request, until, whole},
};

/// A body that fits in memory too, and one that is always read from its file.
const SMALL: usize = 20_000;
const LARGE: usize = 300_000;
/// A block with its tag.
const BLOCK: usize = 65_536 + 16;
const QUOTA: u64 = 4 << 20;

async fn start() -> (Rig, Nginx, Edge) {
    let (rig, nginx) = tokio::join!(Rig::new(), Nginx::start("expires 1h;"));
    let quota = "cache = { memory = '512KiB', disk = '4MiB' }";
    let config = format!(
        "cache_dir = 'cache'\n{quota}\n[[site]]\norigin = '{}'",
        nginx.url()
    );
    let edge = rig.configured(&config).await;
    for len in [SMALL, LARGE] {
        nginx.write(&len.to_string(), pattern(len));
    }
    (rig, nginx, edge)
}

fn files(rig: &Rig) -> Vec<PathBuf> {
    let entries = fs::read_dir(rig.path("cache")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Fetches what is not stored yet, and gives its file.
async fn store(rig: &Rig, edge: &Edge, path: &str) -> PathBuf {
    let before = files(rig);
    assert_eq!(outcome(&edge.get(SITE, path).await), "miss");
    files(rig)
        .into_iter()
        .find(|it| !before.contains(it))
        .unwrap()
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn files_hold_no_plaintext_or_url() {
    let (rig, nginx, edge) = start().await;
    let secret = "confidential";
    let shows = |file: &PathBuf| {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let has = |word| text.contains(word) || file.to_str().unwrap().contains(word);
        [secret, SITE, "max-age"].map(has)
    };
    let content = format!("{secret} {SITE} max-age. ").repeat(1 << 13);
    nginx.write(secret, &content);
    assert_eq!(shows(&nginx.path(secret)), [true; 3]);
    let mut blocks = std::collections::HashSet::new();
    for path in [format!("/{secret}"), format!("/{secret}?again")] {
        let file = store(&rig, &edge, &path).await;
        assert_eq!(shows(&file), [false; 3]);
        // The plaintext repeats, so a key and nonce that were used twice would show.
        let sealed = fs::read(file).unwrap();
        assert!(sealed.len() > content.len() && 65_536 % (content.len() >> 13) == 0);
        assert!(
            sealed
                .chunks(BLOCK)
                .all(|block| blocks.insert(block[..16].to_vec()))
        );
        let reply = edge.get(SITE, &path).await;
        assert!(outcome(&reply) == "hit" && *reply.body() == content);
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_damaged_file_is_never_served_and_is_replaced() {
    let (rig, nginx, edge) = start().await;
    for (len, damage) in [SMALL, LARGE].into_iter().flat_map(|len| {
        ["first", "last", "cut", "empty", "swap", "reorder", "delete"].map(|it| (len, it))
    }) {
        let (path, body) = (format!("/{len}?{damage}"), pattern(len));
        nginx.write("other", vec![7; len]);
        let other = store(&rig, &edge, &format!("/other?{len}{damage}")).await;
        let file = store(&rig, &edge, &path).await;
        let mut bytes = fs::read(&file).unwrap();
        match damage {
            "first" => bytes[0] ^= 1,
            "last" => *bytes.last_mut().unwrap() ^= 1,
            "cut" => bytes.truncate((2 * BLOCK).min(bytes.len() - 1)),
            "swap" => bytes = fs::read(other).unwrap(),
            "reorder" if len == LARGE => bytes[BLOCK..3 * BLOCK].rotate_left(BLOCK),
            "reorder" => bytes.rotate_left(16),
            _ => bytes.clear(),
        }
        match damage {
            "delete" => fs::remove_file(&file).unwrap(),
            _ => fs::write(&file, bytes).unwrap(),
        }

        // Damage past the first block of a large body is found when its start has been sent.
        let late = len == LARGE && ["last", "cut", "reorder"].contains(&damage);
        let (mut client, mut got) = (edge.client(Protocol::Http1).await, Vec::new());
        let ended = eventually(async {
            let mut reply = client.send(request("GET", &path, &[], whole(""))).await?;
            while let Some(frame) = reply.frame().await {
                got.extend(frame?.into_data().unwrap());
            }
            hyper::Result::Ok(())
        });
        assert_eq!(ended.await.is_err(), late, "{path}");
        assert!(
            body.starts_with(&got) && (got.len() < len) == late,
            "{path}"
        );
        for expected in [if late { "miss" } else { "hit" }, "hit"] {
            let reply = edge.get(SITE, &path).await;
            assert!(
                outcome(&reply) == expected && *reply.body() == body,
                "{path}"
            );
        }
        edge.admin("PURGE", "/site.test/*").await;
        until(async || files(&rig).is_empty()).await;
    }
    assert_eq!(edge.log().matches("does not read back").count(), 14);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn ranges_are_read_from_a_file() {
    let (rig, _nginx, edge) = start().await;
    let (mut client, mut rng) = (
        edge.client(Protocol::Http2).await,
        fastrand::Rng::with_seed(6),
    );
    for len in [SMALL, LARGE] {
        let (path, body) = (format!("/{len}"), pattern(len));
        store(&rig, &edge, &path).await;
        for _ in 0..30 {
            let mut place = || {
                let places = [0, 65_535, 65_536, 131_072, len - 1, rng.usize(..len)];
                rng.choice(places).unwrap() % len
            };
            let mut ends = [place(), place()];
            ends.sort_unstable();
            let range = format!("bytes={}-{}", ends[0], ends[1]);
            let reply = client.fetch("GET", &path, &[("range", &range)]).await;
            assert!(
                outcome(&reply) == "hit" && *reply.body() == body[ends[0]..=ends[1]],
                "{range}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn the_quota_holds_on_the_disk() {
    let (rig, _nginx, edge) = start().await;
    let size = |file: &PathBuf| fs::metadata(file).map_or(0, |it| it.size().next_multiple_of(4096));
    let used = || files(&rig).iter().map(size).sum::<u64>();
    let mut client = edge.client(Protocol::Http1).await;
    for number in 0..40 {
        for expected in ["miss", "hit"] {
            assert_eq!(
                outcome(&client.get(&format!("/{LARGE}?{number}")).await),
                expected
            );
        }
        assert!(used() <= QUOTA / 2 * 3);
        until(async || used() <= QUOTA).await;
    }
    assert!(used() > QUOTA / 2);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_failing_disk_costs_only_the_entry() {
    let (rig, _nginx, edge) = start().await;
    let check = async |edge: &Edge, outcomes: [&str; 2]| {
        for expected in outcomes {
            let reply = edge.get(SITE, &format!("/{LARGE}")).await;
            assert!(outcome(&reply) == expected && *reply.body() == pattern(LARGE));
        }
    };
    fs::remove_dir(rig.path("cache")).unwrap();
    check(&edge, ["miss", "miss"]).await;
    assert!(edge.log().contains("cannot write to cache_dir"));
    fs::create_dir(rig.path("cache")).unwrap();
    check(&edge, ["miss", "hit"]).await;
    drop(edge);

    // A limit on a file's size fails a write as a full disk does, once its signal is ignored.
    let mut command = tokio::process::Command::new("sh");
    let line =
        "trap '' XFSZ; exec \"$0\" --config edge.toml --service engine.toml --listen 127.0.0.1:0";
    command.args(["-c", line, env!("CARGO_BIN_EXE_lurkt-edge")]);
    command.current_dir(rig.path("")).kill_on_drop(true);
    fs::remove_dir_all(rig.path("cache")).unwrap();
    let edge = Edge::start(command).await;
    for most in [LARGE as u64, 150_000, 10_000] {
        let limit = Rlimit {
            current: Some(most),
            maximum: Some(most),
        };
        prlimit(
            Pid::from_raw(edge.pid().cast_signed()),
            Resource::Fsize,
            limit,
        )
        .unwrap();
        check(&edge, ["miss", "miss"]).await;
        until(async || files(&rig).is_empty()).await;
    }
    assert_eq!(edge.log().matches("cannot write to cache_dir").count(), 6);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn files_do_not_outlive_the_process_and_others_are_left_alone() {
    let (rig, _nginx, mut edge) = start().await;
    let path = format!("/{SMALL}");
    let file = store(&rig, &edge, &path).await;
    rig.write("cache/notes", "mine");
    let mut second = rig.command("--config edge.toml --service engine.toml --listen 127.0.0.1:0");
    let refusal = eventually(second.output()).await.unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("another edge is using it"));
    edge.signal(Signal::KILL);
    edge.wait().await;
    assert!(file.exists());
    let edge = rig.start("--config edge.toml").await;
    assert_eq!(files(&rig), [rig.path("cache/notes")]);
    store(&rig, &edge, &path).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_cache_that_a_reload_drops_frees_its_files_under_an_open_connection() {
    let (rig, nginx, edge) = start().await;
    let mut client = edge.client(Protocol::Http1).await;
    let path = format!("/{SMALL}");
    store(&rig, &edge, &path).await;
    let site = format!("[[site]]\norigin = '{}'", nginx.url());
    rig.write(
        "edge.toml",
        format!("cache_dir = 'cache'\ncache.disk = '0'\n{site}"),
    );
    edge.reload().await.unwrap();
    until(async || files(&rig).is_empty()).await;
    for expected in ["miss", "hit"] {
        assert_eq!(outcome(&client.get(&path).await), expected);
    }
    assert!(files(&rig).is_empty());
}
