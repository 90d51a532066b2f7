//! An etcd cluster on loopback.

use std::{
    env, fs,
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use lurkt::KeyKind;
use tempfile::TempDir;

use crate::Authority;

/// `etcd` processes, killed on drop. Every method blocks, and panics on any failure.
///
/// The programs are taken from `$LURKT_TOOLS/bin`, or from the `PATH` if that is not set.
pub struct Etcd {
    members: Vec<Member>,
    secured: bool,
    dir: TempDir,
}

struct Member {
    client: SocketAddr,
    peer: SocketAddr,
    child: Option<Child>,
    paused: bool,
}

impl Etcd {
    /// A cluster of this many members, ready for use.
    pub fn start(members: usize) -> Self {
        Self::launch(members, false)
    }

    /// One member that demands TLS, a client certificate and a password. The user `lurkt` may use
    /// the prefix `lurkt` only. See [`Self::file`].
    pub fn secured() -> Self {
        let etcd = Self::launch(1, true);
        for command in [
            &format!("user add root:{PASSWORD}"),
            &format!("user add lurkt:{PASSWORD}"),
            "role add lurkt",
            "role grant-permission lurkt --prefix readwrite /lurkt/",
            "user grant-role lurkt lurkt",
            "auth enable",
        ] {
            etcd.ctl(&command.split(' ').collect::<Vec<_>>());
        }
        etcd
    }

    /// The address of a store with all the members.
    pub fn url(&self, prefix: &str) -> String {
        let start = match self.secured {
            true => "etcds://lurkt@",
            false => "etcd://",
        };
        let members: Vec<_> = (self.members.iter().map(|it| it.client.to_string())).collect();
        format!("{start}{}/{prefix}", members.join(","))
    }

    /// Where a member takes clients. A restart keeps it.
    pub fn address(&self, member: usize) -> SocketAddr {
        self.members[member].client
    }

    /// A secured cluster's `ca.pem`, `client.pem`, `client.key` or `password`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Kills a member, which keeps its data.
    pub fn kill(&mut self, member: usize) {
        if let Some(mut child) = self.members[member].child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Starts a member again, and waits for it if there is then a majority.
    pub fn restart(&mut self, member: usize) {
        self.kill(member);
        self.spawn(member);
        if 2 * self.running().count() > self.members.len() {
            self.wait_ready();
        }
    }

    /// Stops a member's process, so that its connections stay open and silent.
    pub fn pause(&mut self, member: usize) {
        self.signal(member, true);
    }

    /// Lets it go on.
    pub fn resume(&mut self, member: usize) {
        self.signal(member, false);
    }

    /// Waits until every member that runs has a leader.
    pub fn wait_ready(&self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        for member in self.running() {
            while !(self.run(member, &["get", "/lurkt/ready"]).status).success() {
                let log = || fs::read_to_string(self.file("log")).unwrap_or_default();
                assert!(Instant::now() < deadline, "etcd does not start: {}", log());
                thread::sleep(Duration::from_millis(50));
            }
        }
    }

    /// Runs `etcdctl` against the first member that runs, and gives what it prints.
    pub fn ctl(&self, args: &[&str]) -> Vec<u8> {
        let output = self.run(self.running().next().unwrap(), args);
        assert!(output.status.success(), "{args:?}: {output:?}");
        output.stdout
    }

    /// Where `etcd` or `etcdctl` is looked for.
    pub fn program(name: &str) -> PathBuf {
        let folder = env::var_os("LURKT_TOOLS").map(|tools| PathBuf::from(tools).join("bin"));
        folder.unwrap_or_default().join(name)
    }

    fn launch(members: usize, secured: bool) -> Self {
        let member = |_| Member {
            client: free_address(),
            peer: free_address(),
            child: None,
            paused: false,
        };
        let mut etcd = Self {
            members: (0..members).map(member).collect(),
            secured,
            dir: tempfile::tempdir().unwrap(),
        };
        if secured {
            let authority = Authority::new("etcd test root");
            fs::write(etcd.file("ca.pem"), authority.pem()).unwrap();
            fs::write(etcd.file("password"), format!("{PASSWORD}\n")).unwrap();
            for name in ["server", "client"] {
                let identity = authority.issue(KeyKind::P256, &["127.0.0.1"]);
                fs::copy(&identity.cert_path, etcd.file(&format!("{name}.pem"))).unwrap();
                fs::copy(&identity.key_path, etcd.file(&format!("{name}.key"))).unwrap();
            }
        }
        (0..members).for_each(|member| etcd.spawn(member));
        etcd.wait_ready();
        etcd
    }

    fn spawn(&mut self, index: usize) {
        let cluster = self.members.iter().enumerate();
        let cluster = cluster.map(|(index, it)| format!("m{index}=http://{}", it.peer));
        let member = &self.members[index];
        let (client, peer) = (self.endpoint(member), format!("http://{}", member.peer));
        let mut log = fs::File::options();
        let log = log.create(true).append(true).open(self.file("log"));
        let mut command = self.command("etcd");
        command
            .args(["--name", &format!("m{index}")])
            .args(["--listen-client-urls", &client])
            .args(["--advertise-client-urls", &client])
            .args(["--listen-peer-urls", &peer])
            .args(["--initial-advertise-peer-urls", &peer])
            .args(["--initial-cluster", &cluster.collect::<Vec<_>>().join(",")])
            .args(["--enable-grpc-gateway=false", "--bcrypt-cost=4"])
            .stdout(Stdio::null())
            .stderr(log.unwrap());
        if self.secured {
            command.args(["--cert-file=server.pem", "--key-file=server.key"]);
            command.args(["--trusted-ca-file=ca.pem", "--client-cert-auth"]);
        }
        let member = &mut self.members[index];
        member.child = Some(command.spawn().expect("etcd is not installed"));
        member.paused = false;
    }

    fn run(&self, member: &Member, args: &[&str]) -> Output {
        let mut command = self.command("etcdctl");
        command.args(["--endpoints", &self.endpoint(member)]);
        if self.secured {
            command.args(["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]);
            command.arg(format!("--user=root:{PASSWORD}"));
        }
        (command.args(args).output()).expect("etcdctl is not installed")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(Self::program(program));
        command.current_dir(self.dir.path()).stdin(Stdio::null());
        command
    }

    fn endpoint(&self, member: &Member) -> String {
        let scheme = if self.secured { "https" } else { "http" };
        format!("{scheme}://{}", member.client)
    }

    fn running(&self) -> impl Iterator<Item = &Member> {
        (self.members.iter()).filter(|it| it.child.is_some() && !it.paused)
    }

    #[allow(unsafe_code)]
    fn signal(&mut self, member: usize, paused: bool) {
        let member = &mut self.members[member];
        let id = member.child.as_ref().unwrap().id();
        let signal = if paused { libc::SIGSTOP } else { libc::SIGCONT };
        // SAFETY: it takes no pointer, and the id is that of a child that has not been waited for.
        assert_eq!(unsafe { libc::kill(id as i32, signal) }, 0);
        member.paused = paused;
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|member| self.kill(member));
    }
}

/// One below the ports that the kernel hands out, so that it stays free while its member is down.
fn free_address() -> SocketAddr {
    loop {
        let port = 2_000 + (RandomState::new().hash_one(()) % 10_000) as u16;
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            return listener.local_addr().unwrap();
        }
    }
}

const PASSWORD: &str = "correct-horse";
