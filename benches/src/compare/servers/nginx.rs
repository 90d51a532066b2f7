//! nginx, set up like `file_server` or `lurkt-edge`, and tuned for new connections.

use std::{fmt::Display, fs, net::SocketAddr, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use lurkt_testkit::Identity;

use crate::compare::process::output;

/// The path of an nginx executable.
pub(super) struct Nginx<'a>(pub(super) &'a Path);

pub(super) struct Site<'a> {
    pub(super) address: SocketAddr,
    pub(super) workers: usize,
    /// For the configuration, and whatever nginx writes.
    pub(super) folder: &'a Path,
    pub(super) content: Content<'a>,
    pub(super) identity: &'a Identity,
}

pub(super) enum Content<'a> {
    Files(&'a Path),
    /// That of an origin, through a cache.
    Cached(SocketAddr),
}

impl Nginx<'_> {
    pub(super) fn version(&self) -> Result<String> {
        let (nginx, openssl) = self.versions()?;
        Ok(format!("{nginx} on OpenSSL {openssl}"))
    }

    /// Refuses an nginx without X25519MLKEM768, which would be an unfairly old rival too.
    pub(super) fn check_current(&self) -> Result<()> {
        let (_, openssl) = self.versions()?;
        let numbers: Vec<u32> = openssl.split('.').map_while(|n| n.parse().ok()).collect();
        ensure!(
            numbers[..] >= [3, 5][..],
            "{} is on OpenSSL {openssl}, and X25519MLKEM768 needs 3.5",
            self.0.display()
        );
        Ok(())
    }

    /// `key` is the argument of `ssl_certificate_key`.
    pub(super) fn command(&self, site: &Site<'_>, key: impl Display) -> Result<Command> {
        let file = site.folder.join("nginx.conf");
        let (cache, content) = match site.content {
            Content::Files(root) => ("", format!("root \"{}\";", root.display())),
            Content::Cached(origin) => (
                "proxy_cache_path cache keys_zone=site:8m max_size=64m;",
                format!("location / {{ proxy_pass http://{origin}; proxy_cache site; }}"),
            ),
        };
        let config = format!(
            include_str!("nginx.conf"),
            workers = site.workers,
            address = site.address,
            cache = cache,
            content = content,
            cert = site.identity.cert_path.display(),
            key = key,
        );
        fs::write(&file, config)?;
        let mut command = Command::new(self.0);
        command
            .args(["-e", "stderr", "-p"])
            .arg(site.folder)
            .arg("-c")
            .arg(file);
        Ok(command)
    }

    /// Its own version, and that of the OpenSSL that it runs with.
    fn versions(&self) -> Result<(String, String)> {
        let text = output(Command::new(self.0).arg("-V"))?;
        let after = |marker| {
            let word = text
                .rsplit_once(marker)
                .and_then(|(_, rest)| rest.split_whitespace().next());
            word.map(String::from)
                .with_context(|| format!("nginx -V does not say {marker:?}"))
        };
        Ok((after("version: nginx/")?, after("with OpenSSL ")?))
    }
}
