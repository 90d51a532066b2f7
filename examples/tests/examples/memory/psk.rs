//! Learns a connection's PSKs from the client's own key schedule.

use std::sync::Mutex;

use rustls::crypto::tls13::{Hkdf, HkdfExpander, OkmBlock, OutputLengthError};
use rustls::crypto::{CipherSuiteCommon, CryptoProvider, aws_lc_rs, hmac};
use rustls::{SupportedCipherSuite, Tls13CipherSuite};

/// Records every output of HKDF-Expand-Label with the label "resumption" (RFC 8446, 4.6.1).
#[derive(Clone, Copy)]
pub(super) struct PskRecorder {
    suite: &'static Tls13CipherSuite,
    psks: &'static Mutex<Vec<Vec<u8>>>,
}

impl PskRecorder {
    pub(super) fn new() -> Self {
        let suite = aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
        Self {
            suite: suite.tls13().unwrap(),
            psks: leak(Mutex::default()),
        }
    }

    pub(super) fn provider(self) -> CryptoProvider {
        let suite = Tls13CipherSuite {
            common: CipherSuiteCommon {
                ..self.suite.common
            },
            hkdf_provider: leak(self),
            ..*self.suite
        };
        CryptoProvider {
            cipher_suites: vec![SupportedCipherSuite::Tls13(leak(suite))],
            ..aws_lc_rs::default_provider()
        }
    }

    pub(super) fn psks(self) -> Vec<Vec<u8>> {
        self.psks.lock().unwrap().clone()
    }
}

impl Hkdf for PskRecorder {
    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        self.suite.hkdf_provider.extract_from_zero_ikm(salt)
    }

    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        self.suite.hkdf_provider.extract_from_secret(salt, secret)
    }

    fn expander_for_okm(&self, okm: &OkmBlock) -> Box<dyn HkdfExpander> {
        Box::new(Expander {
            inner: self.suite.hkdf_provider.expander_for_okm(okm),
            recorder: *self,
        })
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> hmac::Tag {
        self.suite.hkdf_provider.hmac_sign(key, message)
    }
}

struct Expander {
    inner: Box<dyn HkdfExpander>,
    recorder: PskRecorder,
}

impl HkdfExpander for Expander {
    fn expand_slice(&self, info: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        self.inner.expand_slice(info, output)
    }

    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        let block = self.inner.expand_block(info);
        // The label follows the output's length and its own (RFC 8446, 7.1).
        if info.concat()[3..].starts_with(b"tls13 resumption") {
            let mut psks = self.recorder.psks.lock().unwrap();
            psks.push(block.as_ref().to_vec());
        }
        block
    }

    fn hash_len(&self) -> usize {
        self.inner.hash_len()
    }
}

/// rustls wants the parts of a cipher suite to live for ever.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
