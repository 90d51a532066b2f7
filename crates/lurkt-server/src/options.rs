//! What a server is told when it starts.

use std::{fmt, net::SocketAddr, num::NonZeroUsize, sync::Arc, thread, time::Duration};

use lurkt::{
    attest::{Pcrs, Root},
    link::Address,
};
use lurkt_proto::admin::Settings;
use zeroize::Zeroizing;

use crate::{Sealing, Store};

/// How a [`Server`](crate::Server) runs. Set some fields and take the rest from the default.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where to take links, besides the [socket in the folder](crate::admin_socket). Port 0 takes
    /// a free port. The default is nowhere.
    pub listen: Vec<Address>,
    /// Where the Service runs.
    pub host: Host,
    /// What opens the state. It must be what [`init`](crate::init) or the last
    /// [`reseal`](crate::reseal) was given.
    pub protect: Protect,
    /// The PKCS#11 tokens that keys may be in. The default is none, and [`Host::Sgx`] takes none.
    pub tokens: crate::Tokens,
    /// The Service's tickets.
    pub settings: Settings,
    /// How many turns the Service works on at once. The default is one for each core.
    pub workers: NonZeroUsize,
    /// Where to serve `/metrics` and `/health`, to anyone who can connect. The default is nowhere.
    pub metrics: Option<SocketAddr>,
    /// How many links may be waiting to authenticate; one more drops the oldest of the machine
    /// that has most. Each costs a file descriptor and up to about 100 KiB. The default is 256.
    pub max_unauthenticated: NonZeroUsize,
    /// How long a new link has to authenticate. The default is 5 s.
    pub auth_timeout: Duration,
    /// How long a member's link may be silent. The default is 60 s; Engines speak twice a second.
    pub idle_timeout: Duration,
    /// How long a peer may take to accept the answers of one turn. The default is 10 s.
    pub write_timeout: Duration,
    /// The size in bytes at which the audit log is rotated. With its older files it takes about
    /// six times this. The default is 16 MiB.
    pub audit_file_size: u64,
    /// The size in bytes at which the folder of receipts is full. Keys with receipts are then
    /// refused until old files are moved away. The default is 4 GiB.
    pub receipts_size: u64,
    /// The root of trust that attests the Service. The default is none.
    pub attest: Option<Arc<dyn Root>>,
    /// How often it quotes a new attestation key. The default is 10 minutes.
    pub attest_interval: Duration,
    /// Where replicas share the state. A folder that is no replica's founds a fleet there, for
    /// good. The default is the store that the folder last used, or else the folder itself.
    pub store: Option<Store>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: Vec::new(),
            host: Host::default(),
            protect: Protect::default(),
            tokens: crate::Tokens::default(),
            settings: Settings::default(),
            workers: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            metrics: None,
            max_unauthenticated: const { NonZeroUsize::new(256).unwrap() },
            auth_timeout: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(10),
            audit_file_size: 16 * 1024 * 1024,
            receipts_size: 4 << 30,
            attest: None,
            attest_interval: lurkt::attest::INTERVAL,
            store: None,
        }
    }
}

/// Where the Service runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    /// In a confined child process.
    #[default]
    Isolated,
    /// In this process, which protects nothing. For tests.
    InProcess,
    /// In the enclave that [`Options::protect`] names.
    Sgx,
}

/// How the state is sealed.
#[derive(Clone, Default)]
pub enum Protect {
    /// Under a fixed, public secret: only file modes protect the keys.
    #[default]
    Nothing,
    /// Under a key that Argon2id derives from these bytes, which must not be empty.
    Passphrase(Zeroizing<Vec<u8>>),
    /// Under a random key that one TPM 2.0 gives out, and only while some PCRs have the values
    /// that they had at the sealing. Without the feature `tpm`, it is an error to use this.
    Tpm {
        /// Where the TPM is: `device:/dev/tpmrm0`, or `swtpm:host=HOST,port=PORT`.
        tcti: String,
        /// The PCRs.
        pcrs: Pcrs,
    },
    /// Under the sealing key of this enclave's signer on this processor. It needs [`Host::Sgx`].
    #[cfg(target_arch = "x86_64")]
    Enclave(lurkt::Enclave),
}

impl Protect {
    /// The kind of state that this opens.
    pub fn sealing(&self) -> Sealing {
        match self {
            Self::Nothing => Sealing::Nothing,
            Self::Passphrase(_) => Sealing::Passphrase,
            Self::Tpm { .. } => Sealing::Tpm,
            #[cfg(target_arch = "x86_64")]
            Self::Enclave(_) => Sealing::Enclave,
        }
    }
}

impl fmt::Debug for Protect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sealing().fmt(f)
    }
}
