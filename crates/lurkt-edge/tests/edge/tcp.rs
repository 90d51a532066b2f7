//! Sites whose bytes the edge only carries.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{sites::site, support::*};

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_learns_both_ends_from_either_version_of_the_header() {
    let server = "return 200 '$server_protocol $proxy_protocol_addr:$proxy_protocol_port \
        $proxy_protocol_server_addr:$proxy_protocol_server_port';";
    let rig = Rig::new().await;
    for (protocol, listen, settings, name) in [
        (Protocol::Http1, "", "proxy_protocol = 'v1'", "HTTP/1.1"),
        (Protocol::Http1, "", "proxy_protocol = 'v2'", "HTTP/1.1"),
        (Protocol::Http2, "http2", "alpn = ['h2']", "HTTP/2.0"),
    ] {
        let nginx = Nginx::listening(&format!("proxy_protocol {listen}"), server).await;
        let url = format!("tcp://{}", nginx.address);
        let edge = rig.configured(&site(SITE, &url, settings)).await;
        let tls = protocol.tls(edge.address(), SITE).await.unwrap();
        let own = tls.get_ref().0.local_addr().unwrap();
        let reply = Client::over(tls, protocol, SITE).await.get("/").await;
        assert_eq!(text(&reply), format!("{name} {own} {}", edge.address()));
        let line = edge.accesses(1).await.remove(0);
        assert!(line["protocol"] == "tcp" && line["host"] == SITE, "{line}");
    }
}

#[tokio::test]
async fn a_server_may_speak_first_and_answer_after_the_client_has_finished() {
    let origin = Origin::raw(async |mut tcp| {
        tcp.write_u8(7).await.unwrap();
        let (mut from, mut to) = tcp.split();
        let len = tokio::io::copy(&mut from, &mut to).await.unwrap();
        tcp.write_all(len.to_string().as_bytes()).await.unwrap();
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let url = format!("tcp://{}", origin.address);
    let edge = rig
        .configured(&site(SITE, &url, "proxy_protocol = 'off'"))
        .await;
    let mut tls = edge.open("").await;
    assert_eq!(eventually(tls.read_u8()).await.unwrap(), 7);
    bounce(&mut tls, 3_000_000).await;
    tls.shutdown().await.unwrap();
    assert_eq!(read_all(tls).await, "3000000");
}

#[tokio::test]
async fn version_2_has_the_name_and_protocol_of_the_handshake() {
    let origin = Origin::raw(async |mut tcp| {
        let mut bytes = Vec::new();
        tcp.read_to_end(&mut bytes).await.unwrap();
        // After the fixed part and two IPv4 addresses with their ports.
        tcp.write_all(&bytes[28..]).await.unwrap();
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let url = format!("tcp://{}", origin.address);
    let edge = rig
        .configured(&site(SITE, &url, "alpn = ['http/1.1']"))
        .await;
    let mut tls = edge.open("data").await;
    tls.shutdown().await.unwrap();
    assert_eq!(
        read_all(tls).await,
        "\x02\0\x09site.test\x01\0\x08http/1.1data"
    );
}
