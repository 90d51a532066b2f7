//! Real tickets and their PSKs, so that a generated ClientHello can have a true binder.

use std::{
    cell::RefCell,
    sync::{Arc, LazyLock},
};

use lurkt::Refusal;
use lurkt_proto::hello::extension::PRE_SHARED_KEY;
use lurkt_testkit::{Authority, client_provider};
use ring::{
    digest::{SHA256, digest},
    hkdf, hmac,
};
use rustls::{
    CipherSuiteCommon, ClientConnection, Tls13CipherSuite,
    crypto::{
        aws_lc_rs::{cipher_suite::TLS13_AES_128_GCM_SHA256, kx_group::X25519},
        hmac::Tag,
        tls13::{Hkdf, HkdfExpander, OkmBlock},
    },
    pki_types::ServerName,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use crate::{
    answer::{expand, reader},
    site::{Site, Way},
};

/// A ticket for `localhost` and AES-128-GCM.
pub(crate) struct Ticket {
    pub(crate) identity: Vec<u8>,
    psk: Vec<u8>,
}

impl Ticket {
    /// Runs a handshake with a rustls client, and takes what it would offer next.
    pub(crate) fn get(site: &Site, way: Way) -> Self {
        static SUITE: LazyLock<Tls13CipherSuite> = LazyLock::new(|| Tls13CipherSuite {
            common: CipherSuiteCommon { ..base().common },
            hkdf_provider: &KeepsPsk,
            ..*base()
        });
        let mut provider = client_provider();
        (provider.cipher_suites, provider.kx_groups) = (vec![(&*SUITE).into()], vec![X25519]);
        let config = Arc::new(Authority::shared().client(provider).with_no_client_auth());
        let name = ServerName::try_from("localhost").unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let client = async {
            let connect = TlsConnector::from(config.clone()).connect(name.clone(), near);
            connect.await?.read_to_end(&mut Vec::new()).await
        };
        let server = async { site.accept(way, far).await?.shutdown().await };
        site.runtime
            .block_on(async { tokio::try_join!(client, server) })
            .unwrap();

        let mut hello = Vec::new();
        ClientConnection::new(config, name)
            .unwrap()
            .write_tls(&mut hello)
            .unwrap();
        Self {
            identity: identity(&hello).unwrap(),
            psk: PSK.take(),
        }
    }

    /// RFC 8446, 4.2.11.2.
    pub(crate) fn binder(&self, transcript: &[u8]) -> Vec<u8> {
        let early = hkdf::Salt::new(hkdf::HKDF_SHA256, &[]).extract(&self.psk);
        let key = expand(&early, "res binder", digest(&SHA256, &[]).as_ref(), 32);
        let key = expand(
            &hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, &key),
            "finished",
            &[],
            32,
        );
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
        hmac::sign(&key, digest(&SHA256, transcript).as_ref())
            .as_ref()
            .to_vec()
    }
}

fn identity(record: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut hello = reader(&record[5 + 4 + 34..]);
    for width in [1, 2, 1] {
        hello.vector(width)?;
    }
    let extensions = hello.vector(2)?.table(Refusal::RepeatedExtension)?;
    let offer = extensions
        .into_iter()
        .find(|(code, _)| *code == PRE_SHARED_KEY);
    Ok(offer.unwrap().1.vector(2)?.vector(2)?.rest().to_vec())
}

fn base() -> &'static Tls13CipherSuite {
    TLS13_AES_128_GCM_SHA256.tls13().unwrap()
}

thread_local! {
    static PSK: RefCell<Vec<u8>> = RefCell::default();
}

struct KeepsPsk;

impl Hkdf for KeepsPsk {
    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        if salt.is_none() {
            PSK.set(secret.to_vec());
        }
        base().hkdf_provider.extract_from_secret(salt, secret)
    }

    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        base().hkdf_provider.extract_from_zero_ikm(salt)
    }

    fn expander_for_okm(&self, okm: &OkmBlock) -> Box<dyn HkdfExpander> {
        base().hkdf_provider.expander_for_okm(okm)
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> Tag {
        base().hkdf_provider.hmac_sign(key, message)
    }
}
