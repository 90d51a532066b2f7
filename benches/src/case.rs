//! What to measure.

use std::fmt;

use lurkt::Mode;
use lurkt_testkit::TestHost;

use crate::Suite;

/// One server doing one kind of handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// The key and the group.
    pub suite: Suite,
    /// The kind of handshake.
    pub handshake: Handshake,
    /// Who answers it.
    pub server: Server,
}

impl Case {
    /// Table I in process, on aws-lc-rs and in active mode also on ring, and then the default
    /// configuration on the isolated host and through the plain config.
    ///
    /// Stock rustls comes once for each library and kind of handshake, before its first rival.
    pub fn for_handshakes(suite: Suite) -> Vec<Self> {
        let mut cases = Vec::new();
        let mut add = |handshake, server| {
            for case in Self::beside_stock(suite, handshake, server) {
                if !cases.contains(&case) {
                    cases.push(case);
                }
            }
        };
        for Configuration { handshake, mode } in Configuration::TABLE_I {
            add(handshake, Server::Acceptor(TestHost::InProcess, mode));
            if mode == Mode::Active {
                add(handshake, Server::Acceptor(TestHost::Ring, mode));
            }
        }
        let Configuration { handshake, mode } = Configuration::DEFAULT;
        add(handshake, Server::Plain(TestHost::InProcess, mode));
        if cfg!(target_os = "linux") {
            add(handshake, Server::Acceptor(TestHost::Isolated, mode));
            add(handshake, Server::Plain(TestHost::Isolated, mode));
        }
        cases
    }

    /// Stock rustls, and lurkt on the isolated host, in the default configuration.
    pub fn for_https(suite: Suite) -> [Self; 2] {
        let Configuration { handshake, mode } = Configuration::DEFAULT;
        Self::beside_stock(suite, handshake, Server::Acceptor(TestHost::Isolated, mode))
    }

    /// The case to compare this one with: stock rustls on the same library.
    pub fn baseline(self) -> Self {
        Self {
            server: Server::Stock(self.server.library()),
            ..self
        }
    }

    fn beside_stock(suite: Suite, handshake: Handshake, server: Server) -> [Self; 2] {
        let case = Self {
            suite,
            handshake,
            server,
        };
        [case.baseline(), case]
    }
}

/// A column of the paper's Table I.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Configuration {
    /// The kind of handshake.
    pub handshake: Handshake,
    /// How much of it the Service does.
    pub mode: Mode,
}

impl Configuration {
    /// What a server does unless told otherwise: active mode, with tickets.
    pub const DEFAULT: Self = Self::new(Handshake::FullWithTickets, Mode::Active);

    /// The eight configurations, in the paper's order.
    pub const TABLE_I: [Self; 8] = [
        Self::DEFAULT,
        Self::new(Handshake::Full, Mode::Active),
        Self::new(Handshake::Full, Mode::Passive),
        Self::new(Handshake::Full, Mode::Keyless),
        Self::new(Handshake::ResumedWithTickets, Mode::Active),
        Self::new(Handshake::Resumed, Mode::Active),
        Self::new(Handshake::ResumedWithTickets, Mode::Passive),
        Self::new(Handshake::Resumed, Mode::Passive),
    ];

    const fn new(handshake: Handshake, mode: Mode) -> Self {
        Self { handshake, mode }
    }
}

/// A kind of handshake. Each has a key exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    /// With a certificate, and no tickets.
    Full,
    /// With a certificate, followed by tickets.
    FullWithTickets,
    /// From a stateful ticket, and no new ones.
    Resumed,
    /// From a stateful ticket, followed by new ones.
    ResumedWithTickets,
}

impl Handshake {
    /// Whether the client uses a ticket.
    pub fn resumes(self) -> bool {
        matches!(self, Self::Resumed | Self::ResumedWithTickets)
    }

    /// How many tickets the server sends: rustls's default, or none.
    pub fn tickets(self) -> usize {
        match self {
            Self::FullWithTickets | Self::ResumedWithTickets => 2,
            Self::Full | Self::Resumed => 0,
        }
    }
}

impl fmt::Display for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::FullWithTickets => "full+tickets",
            Self::Resumed => "resumed",
            Self::ResumedWithTickets => "resumed+tickets",
        })
    }
}

/// A TLS server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// Stock rustls with a local key.
    Stock(Library),
    /// [`lurkt::Acceptor`].
    Acceptor(TestHost, Mode),
    /// [`lurkt::Service::plain_config`] in the stock acceptor.
    Plain(TestHost, Mode),
}

impl Server {
    /// The library that it runs on, in both the Engine and the Service.
    pub fn library(self) -> Library {
        match self {
            Self::Stock(library) => library,
            Self::Acceptor(host, _) | Self::Plain(host, _) => match host {
                TestHost::InProcess | TestHost::Isolated => Library::AwsLc,
                _ => Library::Ring,
            },
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, host, mode) = match self {
            Self::Stock(Library::AwsLc) => return f.write_str("rustls"),
            Self::Stock(Library::Ring) => return f.write_str("rustls-ring"),
            Self::Acceptor(host, mode) => ("lurkt", host, mode),
            Self::Plain(host, mode) => ("lurkt-plain", host, mode),
        };
        let host = match host {
            TestHost::InProcess => "",
            TestHost::Ring => "-ring",
            TestHost::Isolated => "-isolated",
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            TestHost::Enclave => "-enclave",
        };
        write!(f, "{name}-{mode}{host}")
    }
}

/// A crypto library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// aws-lc-rs, the default.
    AwsLc,
    /// ring.
    Ring,
}
