//! Headless Chromium loads a site through the edge.

use std::{fs, sync::Arc};

use lurkt_testkit::Authority;
use tokio::{process::Command, sync::Notify};

use crate::support::*;

#[tokio::test]
#[ignore = "needs chromium, certutil and nginx"]
async fn chromium_loads_a_page_its_style_and_a_websocket() {
    let done = Arc::new(Notify::new());
    let application = Origin::start(move |request| {
        let done = done.clone();
        async move {
            match request.uri().path() {
                "/ws" => return websocket(request).await,
                "/wait" => done.notified().await,
                _ => done.notify_one(),
            }
            response(204, &[], whole(""))
        }
    });
    let (rig, application) = (Rig::new().await, application.await);
    let nginx = Nginx::proxy(&application, "gzip on;").await;
    nginx.write("page.html", PAGE);
    nginx.write("style.css", "p { color: rgb(1, 2, 3) }");
    let edge = rig.front(&nginx.url()).await;

    rig.write("ca.pem", Authority::shared().pem());
    fs::create_dir_all(rig.path(".pki/nssdb")).unwrap();
    let run = async |program: &str, line: &str, more: &[&str]| {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).args(more);
        command.current_dir(rig.path("")).env("HOME", rig.path(""));
        let output = eventually(command.kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|error| panic!("{program}: {error}"));
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    run("certutil", "-d sql:.pki/nssdb -N --empty-password", &[]).await;
    run(
        "certutil",
        "-d sql:.pki/nssdb -A -n ca -t C,, -i ca.pem",
        &[],
    )
    .await;
    // It can reach no host but ours.
    let rules = format!(
        "--host-resolver-rules=MAP {SITE} {}, MAP * ~NOTFOUND",
        edge.address()
    );
    let mut more = vec![&*rules, "https://site.test/page.html"];
    // Chromium does not start its sandbox for root.
    more.extend(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    let page = run("chromium", FLAGS, &more).await;
    assert!(page.contains("<p>h2 rgb(1, 2, 3) hi</p>"), "{page}");
}

const FLAGS: &str = "--headless --dump-dom --user-data-dir=profile --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --no-proxy-server";

/// The image keeps the page loading until the WebSocket has spoken.
const PAGE: &str = r#"<!doctype html>
<link rel="icon" href="data:,"><link rel="stylesheet" href="style.css">
<p></p><img src="wait">
<script>
const [p, socket] = [document.querySelector("p"), new WebSocket("wss://site.test/ws")];
socket.onmessage = socket.onerror = (event) => {
  const protocol = performance.getEntriesByType("navigation")[0].nextHopProtocol;
  p.textContent = `${protocol} ${getComputedStyle(p).color} ${event.data}`;
  fetch("done");
};
</script>"#;
