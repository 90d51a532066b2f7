//! What the file server answers, over HTTP/1.1 and HTTP/2.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use hyper::{Method, Version};
use tempfile::TempDir;

use crate::support::{Client, Protocol, Reply, Server, file_server, pattern};

#[tokio::test]
async fn speaks_the_protocol_that_alpn_chose() {
    let site = Site::start().await;
    for (client, version) in site.clients().zip([Version::HTTP_11, Version::HTTP_2]) {
        let reply = client.get("/page.txt").await;
        assert_eq!(reply.version(), version);
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.body(), PAGE);
    }
}

#[tokio::test]
async fn names_content_types_and_finds_index_pages() {
    let site = Site::start().await;
    site.write("index.html", "top");
    site.write("sub/index.html", "below");
    site.write("a b.css", "style");
    site.write("data", "bytes");
    for client in site.clients() {
        for (path, content_type, body) in [
            ("/", "text/html", "top"),
            ("/sub/", "text/html", "below"),
            ("/a%20b.css?v=1", "text/css", "style"),
            ("/data", "application/octet-stream", "bytes"),
        ] {
            let reply = client.get(path).await;
            assert_eq!(header(&reply, "content-type"), content_type, "{path}");
            assert_eq!(reply.body(), body, "{path}");
        }
        let reply = client.get("/sub").await;
        assert_eq!(reply.status(), 307);
        assert!(header(&reply, "location").ends_with("/sub/"));
    }
}

#[tokio::test]
async fn answers_head_and_refuses_other_methods() {
    let site = Site::start().await;
    for client in site.clients() {
        let reply = client.fetch(Method::HEAD, "/page.txt", &[]).await;
        assert_eq!(header(&reply, "content-length"), PAGE.len().to_string());
        assert!(reply.body().is_empty());
        let reply = client.fetch(Method::DELETE, "/page.txt", &[]).await;
        assert_eq!(reply.status(), 405);
    }
}

#[tokio::test]
async fn serves_small_and_large_files_whole_and_in_ranges() {
    let site = Site::start().await;
    for len in [1000, 64 * 1024, 64 * 1024 + 1, 1_000_000] {
        let content = pattern(len);
        site.write("file", &content);
        for client in site.clients() {
            assert!(client.get("/file").await.body() == &content, "{len} bytes");
            for (range, part) in [("bytes=300-599", 300..600), ("bytes=-7", len - 7..len)] {
                let reply = client
                    .fetch(Method::GET, "/file", &[("range", range)])
                    .await;
                assert_eq!(reply.status(), 206);
                let expected = format!("bytes {}-{}/{len}", part.start, part.end - 1);
                assert_eq!(header(&reply, "content-range"), expected);
                assert_eq!(reply.body(), &content[part]);
            }
            let beyond = [("range", "bytes=2000000-")];
            let reply = client.fetch(Method::GET, "/file", &beyond).await;
            assert_eq!(reply.status(), 416);
        }
    }
}

#[tokio::test]
async fn honours_conditions() {
    const LONG_AGO: &str = "Mon, 01 Jan 2001 00:00:00 GMT";
    const RANGE: (&str, &str) = ("range", "bytes=0-1");
    let site = Site::start().await;
    for client in site.clients() {
        let first = client.get("/page.txt").await;
        let (tag, date) = (header(&first, "etag"), header(&first, "last-modified"));
        let cases: [(&[_], _); _] = [
            (&[("if-none-match", tag)], 304),
            (&[("if-none-match", "\"other\"")], 200),
            (&[("if-modified-since", date)], 304),
            (&[("if-modified-since", LONG_AGO)], 200),
            (&[("if-match", "\"other\"")], 412),
            (&[("if-range", tag), RANGE], 206),
            (&[("if-range", date), RANGE], 206),
            (&[("if-range", "\"other\""), RANGE], 200),
        ];
        for (headers, status) in cases {
            let reply = client.fetch(Method::GET, "/page.txt", headers).await;
            assert_eq!(reply.status(), status, "{headers:?}");
        }
    }
}

#[tokio::test]
async fn follows_changes_to_a_file() {
    let site = Site::start().await;
    let client = Client::new(&site.server, Protocol::Http1);
    for content in ["one", "two", "three", ""] {
        site.write("news", content);
        let reply = client.get("/news").await;
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.body(), content);
    }
    fs::remove_file(site.path("news")).unwrap();
    assert_eq!(client.get("/news").await.status(), 404);
}

#[tokio::test]
async fn no_path_leaves_the_root() {
    let site = Site::start().await;
    site.write("../outside.txt", "private");
    site.write("sub/index.html", "below");
    let absolute = site.folder.path().join("outside.txt");
    site.assert_not_found(&[
        "/../outside.txt",
        "/sub/../../outside.txt",
        "/%2e%2e/outside.txt",
        "/..%2foutside.txt",
        "/..%5coutside.txt",
        &format!("/{}", absolute.display()),
        &format!("/%2f{}", absolute.display()),
    ])
    .await;
}

#[tokio::test]
async fn follows_only_links_that_stay_inside() {
    let site = Site::start().await;
    site.write("../outside.txt", "private");
    fs::create_dir(site.path("sub")).unwrap();
    symlink("../page.txt", site.path("sub/inside")).unwrap();
    symlink("../outside.txt", site.path("relative")).unwrap();
    symlink(site.path("../outside.txt"), site.path("absolute")).unwrap();
    symlink("..", site.path("up")).unwrap();
    symlink("../../outside.txt", site.path("sub/index.html")).unwrap();

    for client in site.clients() {
        assert_eq!(client.get("/sub/inside").await.body(), PAGE);
    }
    site.assert_not_found(&["/relative", "/absolute", "/up", "/up/outside.txt", "/sub/"])
        .await;
}

#[tokio::test]
async fn what_is_not_a_file_is_not_found() {
    let site = Site::start().await;
    symlink("loop", site.path("loop")).unwrap();
    let pipe = Command::new("mkfifo").arg(site.path("index.html")).status();
    assert!(pipe.unwrap().success());
    site.assert_not_found(&[
        "/missing",
        "/loop",
        "/",
        "/index.html",
        "/page.txt/below",
        "/page.txt%00",
        "/%ff",
        &format!("/{}", "long".repeat(100)),
    ])
    .await;
}

/// A server whose root holds `page.txt`, and has a parent folder of its own.
struct Site {
    server: Server,
    folder: TempDir,
}

impl Site {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        let server = Server::start(file_server().arg("--root").arg(root)).await;
        let site = Self { server, folder };
        site.write("page.txt", PAGE);
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("root").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn clients(&self) -> impl Iterator<Item = Client> {
        let protocols = Protocol::ALL.into_iter();
        protocols.map(|protocol| Client::new(&self.server, protocol))
    }

    async fn assert_not_found(&self, paths: &[&str]) {
        for client in self.clients() {
            for path in paths {
                for method in [Method::GET, Method::HEAD] {
                    let reply = client.fetch(method.clone(), path, &[]).await;
                    assert_eq!(reply.status(), 404, "{method} {path}");
                }
            }
        }
    }
}

fn header<'a>(reply: &'a Reply, name: &str) -> &'a str {
    reply.headers()[name].to_str().unwrap()
}

const PAGE: &str = "a page\n";
