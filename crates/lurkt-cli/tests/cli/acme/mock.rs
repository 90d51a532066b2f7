//! A CA that checks nothing and answers as its test says.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use lurkt_proto::KeyKind;
use lurkt_testkit::Authority;
use rustls::{ServerConfig, ServerConnection, StreamOwned, crypto::aws_lc_rs::default_provider};
use serde_json::{Value, json};

use crate::support::Site;

#[derive(Clone)]
pub(super) struct Mock {
    pub(super) url: String,
    /// By path: the status with any headers, and the body.
    answers: Arc<Mutex<HashMap<String, (String, String)>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// Its orders need no proof. It writes its root to `mock.pem`.
    pub(super) fn start(site: &Site) -> Self {
        site.write("mock.pem", Authority::shared().pem());
        let identity = Authority::shared().issue(KeyKind::P256, &["127.0.0.1"]);
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(identity.chain.clone(), identity.private_key());
        let config = Arc::new(config.unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let mock = Self {
            url: url.clone(),
            answers: Arc::default(),
            asked: Arc::default(),
        };
        mock.directory(json!({}));
        mock.answer("nonce", "200 OK", "");
        let created = format!("201 Created\r\nLocation: {url}/me");
        mock.answer("account", &created, "{}");
        mock.orders(&[]);
        let server = mock.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let connection = ServerConnection::new(config.clone()).unwrap();
                let _ = server.serve(StreamOwned::new(connection, socket));
            }
        });
        mock
    }

    /// The command for the key `site`, with `flags`.
    pub(super) fn line(&self, flags: &str) -> String {
        let url = &self.url;
        format!("cert acme site --directory {url}/dir --ca mock.pem --wait 0 {flags}")
    }

    pub(super) fn directory(&self, mut more: Value) {
        for (member, path) in [
            ("newNonce", "nonce"),
            ("newAccount", "account"),
            ("newOrder", "new"),
        ] {
            more[member] = format!("{}/{path}", self.url).into();
        }
        self.answer("dir", "200 OK", more);
    }

    /// Has each order ask for DNS-01 proofs of `names`.
    pub(super) fn orders(&self, names: &[&str]) {
        let url = &self.url;
        let authorizations: Vec<_> = names.iter().map(|name| format!("{url}/{name}")).collect();
        let order = |status| json!({ "status": status, "authorizations": authorizations, "finalize": format!("{url}/finalize"), "certificate": format!("{url}/chain") });
        let created = format!("201 Created\r\nLocation: {url}/order");
        self.answer("new", &created, order("pending"));
        self.answer("finalize", "200 OK", order("valid"));
        self.answer("ready", "200 OK", order("ready"));
        let challenge = json!({ "type": "dns-01", "url": format!("{url}/challenge"), "token": "t", "status": "pending" });
        self.answer("challenge", "200 OK", &challenge);
        for name in names {
            let authorization = json!({ "identifier": { "type": "dns", "value": name }, "status": "pending", "challenges": [challenge] });
            self.answer(name, "200 OK", authorization);
        }
    }

    pub(super) fn answer(&self, path: &str, head: &str, body: impl ToString) {
        let mut answers = self.answers.lock().unwrap();
        answers.insert(path.into(), (head.into(), body.to_string()));
    }

    /// The first segment of each path that was asked for since the last call.
    pub(super) fn asked(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }

    fn serve(&self, stream: StreamOwned<ServerConnection, TcpStream>) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let request = head.first().ok_or(io::ErrorKind::UnexpectedEof)?;
        let length = |line: &String| line.strip_prefix("content-length: ")?.parse().ok();
        reader.read_exact(&mut vec![0; head.iter().find_map(length).unwrap_or(0)])?;
        let path = request.split([' ', '/']).nth(2).unwrap();
        let mut asked = self.asked.lock().unwrap();
        let answer = match (path, asked.last().map(String::as_str)) {
            ("order", Some("finalize")) => "finalize",
            ("order", _) => "ready",
            _ => path,
        };
        asked.push(path.into());
        let (head, body) = self.answers.lock().unwrap()[answer].clone();
        let (length, stream) = (body.len(), reader.get_mut());
        let fields = format!("Replay-Nonce: n\r\nConnection: close\r\nContent-Length: {length}");
        stream.write_all(format!("HTTP/1.1 {head}\r\n{fields}\r\n\r\n{body}").as_bytes())?;
        stream.flush()
    }
}
