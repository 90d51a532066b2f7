//! The hosts that the suite runs against.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use lurkt::{Builder, CallError, KeyInfo, Protection, Service};
use lurkt_crypto::Backend;
use lurkt_host::{Host, InProcess, Pending, StateSecret};
use lurkt_proto::{Reply, Request, admin::Settings};

/// A way to run the Service under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestHost {
    /// In process, on aws-lc-rs.
    InProcess,
    /// In process, on ring.
    Ring,
    /// In an isolated process.
    Isolated,
    /// On the `sgx` host, with the [enclave under test](crate::enclave). It cannot generate RSA
    /// keys, and has no curve448.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Enclave,
}

impl TestHost {
    /// A builder for a Service on this host.
    pub fn builder(self) -> Builder {
        Service::builder().host(match self {
            Self::InProcess => lurkt::Host::InProcess,
            Self::Ring => lurkt::Host::InProcessRing,
            Self::Isolated => lurkt::Host::Isolated,
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Self::Enclave => lurkt::Host::Sgx(crate::enclave::usual()),
        })
    }

    /// A Service with no keys, which can be given a state. Each opens what another has sealed.
    pub fn operated(self, settings: Settings) -> Arc<dyn Host> {
        let (secret, workers) = (StateSecret([7; 32].into()), NonZeroUsize::MIN);
        match self {
            Self::InProcess => {
                Arc::new(InProcess::operated(Backend::aws_lc_rs(), settings, secret).unwrap())
            }
            Self::Ring => Arc::new(InProcess::operated(Backend::ring(), settings, secret).unwrap()),
            #[cfg(target_os = "linux")]
            Self::Isolated => Arc::new(
                lurkt_host::isolated::Isolated::operated(settings, secret, workers).unwrap(),
            ),
            #[cfg(not(target_os = "linux"))]
            Self::Isolated => panic!("the isolated host needs Linux"),
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Self::Enclave => {
                let enclave = crate::enclave::usual();
                Arc::new(lurkt_host::sgx::Sgx::start(&enclave, settings, &[], workers).unwrap())
            }
        }
    }
}

/// Makes a test for each host from each named function, which takes a [`TestHost`].
#[macro_export]
macro_rules! on_every_host {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            #[test]
            fn in_process() {
                super::$test($crate::TestHost::InProcess);
            }

            #[test]
            fn ring() {
                super::$test($crate::TestHost::Ring);
            }

            #[test]
            #[cfg(target_os = "linux")]
            fn isolated() {
                super::$test($crate::TestHost::Isolated);
            }

            #[test]
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            #[ignore = "needs the rig that enclave/check builds"]
            fn enclave() {
                super::$test($crate::TestHost::Enclave);
            }
        })*
    };
}

/// A host that counts the requests that it passes on.
pub struct Counted {
    inner: Arc<dyn Host>,
    calls: AtomicUsize,
}

impl Counted {
    /// A handle to the same Service whose requests are counted.
    pub fn wrap(service: &Service) -> (Service, Arc<Self>) {
        let counted = Arc::new(Self {
            inner: service.host().clone(),
            calls: AtomicUsize::new(0),
        });
        (Service::on(counted.clone()), counted)
    }

    /// The number of requests since this was last asked.
    pub fn take(&self) -> usize {
        self.calls.swap(0, Ordering::SeqCst)
    }
}

impl Host for Counted {
    fn protection(&self) -> Protection {
        self.inner.protection()
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.inner.keys()
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.calls.fetch_add(1, Ordering::SeqCst);
        self.inner.submit(request)
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        self.inner.call(request)
    }
}
