//! nginx as an origin.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    os::fd::OwnedFd,
    path::PathBuf,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Origin, until};

/// The process is killed when this is dropped.
pub(crate) struct Nginx {
    pub(crate) address: SocketAddr,
    folder: TempDir,
    child: Child,
}

impl Nginx {
    /// `server` is what its one `server` block holds. It serves what [`Self::write`] writes.
    pub(crate) async fn start(server: &str) -> Self {
        Self::listening("", server).await
    }

    /// Serves its files, and passes all else to `application` as it comes.
    pub(crate) async fn proxy(application: &Origin, server: &str) -> Self {
        Self::start(&format!(
            "{server}
            location / {{ try_files $uri @application; }}
            location @application {{
                proxy_pass {};
                proxy_http_version 1.1;
                proxy_buffering off;
                proxy_request_buffering off;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection $http_connection;
            }}",
            application.url()
        ))
        .await
    }

    /// `options` are those of `listen`, such as `ssl`.
    pub(crate) async fn listening(options: &str, server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, folder) = (listener.local_addr().unwrap(), TempDir::new().unwrap());
        let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};"));
        // `user` lets the worker into the folder if the test runs as root, and is ignored otherwise.
        let config = format!(
            "daemon off; user root; pid pid; error_log stderr error; events {{}}
            http {{
                {}
                types {{ text/html html; text/css css; text/javascript js; image/svg+xml svg; }}
                log_format short '$request_method $request_uri $status';
                access_log access.log short;
                log_not_found off;
                client_max_body_size 0;
                server {{ listen {address} {options}; root www; {server} }}
            }}",
            temporary.concat()
        );
        fs::create_dir(folder.path().join("www")).unwrap();
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        // It takes the socket as it would from an older nginx, so no other test can get the port.
        let mut child = Command::new("/usr/sbin/nginx")
            .args(["-c", "nginx.conf", "-p"])
            .arg(folder.path())
            .env("NGINX", "0;")
            .stdin(OwnedFd::from(listener))
            .process_group(0)
            .spawn()
            .expect("nginx is not installed");
        until(async || {
            assert_eq!(child.try_wait().unwrap(), None, "nginx did not start");
            folder.path().join("pid").exists()
        })
        .await;
        Self {
            address,
            folder,
            child,
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Where the file of this name is served from.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("www").join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Its requests so far as `GET /path 200`, once there are at least `count`.
    pub(crate) async fn requests(&self, count: usize) -> Vec<String> {
        let read = || fs::read_to_string(self.folder.path().join("access.log")).unwrap();
        until(async || read().lines().count() >= count).await;
        read().lines().map(str::to_owned).collect()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let group = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        let _ = kill_process_group(group.unwrap(), Signal::KILL);
    }
}
