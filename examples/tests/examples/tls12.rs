//! TLS 1.2, which the file server serves only when it is told to.

use crate::support::{Client, Server, file_server};

#[tokio::test]
async fn a_refused_client_leaves_a_warning_that_names_the_option() {
    let mut server = Server::start(&mut file_server()).await;
    assert!(Client::tls12(&server).try_connect().await.is_err());
    server.wait_for_log("WARN").await;
    server.wait_for_log("--tls12").await;
}

#[tokio::test]
async fn the_flag_lets_such_a_client_in() {
    let server = Server::start(file_server().arg("--tls12")).await;
    assert_eq!(Client::tls12(&server).get("/").await.status(), 200);
}
