//! Keys, and a Service that holds them. All but the RSA key are the same in every run.

use std::sync::LazyLock;

use lurkt_crypto::Backend;
use lurkt_host::StateSecret;
use lurkt_proto::{
    Answer, Buffer, KeyInfo, KeyKind, Mode, Reply, Request,
    admin::{Admin, KeySource, Settings},
    frame,
};
use lurkt_service::{Caller, Service};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::input::Input;

/// A key and its certificate for `localhost`.
pub(crate) struct Site {
    pub(crate) pkcs8: Vec<u8>,
    pub(crate) leaf: Vec<u8>,
}

impl Site {
    /// The slow kinds of key come up rarely.
    pub(crate) fn choose(input: &mut Input<'_>) -> &'static Self {
        match input.byte() % 32 {
            30 => &P384,
            31 => &RSA,
            choice if choice % 2 == 1 => &P256,
            _ => &ED25519,
        }
    }

    /// Adds this key under the name of its mode.
    pub(crate) fn add(&self, mode: Mode) -> Request<'_> {
        Request::Admin(Admin::AddKey {
            name: NAMES[mode as usize],
            mode,
            tls12: true,
            source: KeySource::Pkcs8(&self.pkcs8),
            chain: vec![self.leaf.clone()],
        })
    }

    pub(crate) fn install(&self, service: &Service, mode: Mode) -> KeyInfo {
        match ask(service, &self.add(mode)) {
            Ok(Reply::Key(info)) => info,
            other => panic!("{other:?}"),
        }
    }

    fn new(pkcs8: Vec<u8>) -> Self {
        let key = KeyPair::try_from(&pkcs8[..]).unwrap();
        // ring needs the public half, which lurkt-keyfile adds.
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, pkcs8).unwrap();
        let pkcs8 = lurkt_keyfile::load_key(file.path())
            .unwrap()
            .pkcs8()
            .to_vec();
        let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        let leaf = params.signed_by(&key, &*AUTHORITY).unwrap().der().to_vec();
        Self { pkcs8, leaf }
    }
}

/// A Service that can seal, with room for few tickets.
pub(crate) fn service(crypto: Backend, stateless_tickets: bool) -> Service {
    let settings = Settings {
        ticket_capacity: 64,
        stateless_tickets,
        ..Settings::default()
    };
    Service::new(crypto, settings).with_sealing(Box::new(secret()))
}

pub(crate) fn secret() -> StateSecret {
    StateSecret([7; 32].into())
}

/// One request of the host's, which must get exactly one answer.
pub(crate) fn ask(service: &Service, request: &Request<'_>) -> Answer {
    let (mut input, mut output) = (Buffer::default(), Buffer::default());
    frame::write(&mut input, 1, request);
    service.call(Caller::Local, NOW, &input, &mut output)?;
    let answer = frame::Frame::first(&output, usize::MAX).unwrap().unwrap();
    assert_eq!((answer.id, answer.bytes.len()), (1, output.len()));
    answer.decode().unwrap()
}

pub(crate) fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Buffer::default();
    frame::encode(&mut bytes, value);
    bytes.to_vec()
}

pub(crate) fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let len = (content.len() as u32).to_be_bytes();
    let digits = &len[len.iter().take(3).take_while(|byte| **byte == 0).count()..];
    match content.len() {
        ..0x80 => [&[tag], digits, &content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, &content].concat(),
    }
}

/// RFC 8410, 7.
fn ed25519(seed: u8) -> Vec<u8> {
    der(
        0x30,
        &[
            b"\x02\x01\0\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20",
            &[seed; 32],
        ],
    )
}

/// RFC 5915, 3, inside PKCS#8.
fn elliptic(curve: &[u8], scalar: &[u8]) -> Vec<u8> {
    let algorithm = der(
        0x30,
        &[b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01", &der(6, &[curve])],
    );
    let key = der(0x30, &[b"\x02\x01\x01", &der(4, &[scalar])]);
    der(0x30, &[b"\x02\x01\0", &algorithm, &der(4, &[&key])])
}

pub(crate) static ED25519: LazyLock<Site> = LazyLock::new(|| Site::new(ed25519(1)));
pub(crate) static P256: LazyLock<Site> =
    LazyLock::new(|| Site::new(elliptic(b"\x2a\x86\x48\xce\x3d\x03\x01\x07", &[2; 32])));
pub(crate) static P384: LazyLock<Site> =
    LazyLock::new(|| Site::new(elliptic(b"\x2b\x81\x04\0\x22", &[3; 48])));
pub(crate) static RSA: LazyLock<Site> = LazyLock::new(|| {
    Site::new(
        Backend::aws_lc_rs()
            .generate(KeyKind::Rsa2048)
            .unwrap()
            .to_vec(),
    )
});

pub(crate) static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "fuzz root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::try_from(&ed25519(4)[..]).unwrap()).unwrap()
});

pub(crate) const MODES: [Mode; 3] = [Mode::Active, Mode::Passive, Mode::Keyless];
pub(crate) const NAMES: [&str; 3] = ["active", "passive", "keyless"];
pub(crate) const NOW: u64 = 1_800_000_000_000;
