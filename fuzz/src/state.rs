//! What is read back from a disk: the root, records, sealed keys, `state.toml` and credentials.
//!
//! Each encrypted format is tried both ways: damaged, which must be refused, and with the
//! fuzzer's bytes under a true tag, which reach the decoder behind it.

use std::{fs, path::Path};

use aws_lc_rs::{aead, hmac};
use lurkt::link::{Credential, PrivateHalf};
use lurkt_crypto::Backend;
use lurkt_proto::{
    Answer, Mode, Reply, Request,
    admin::{Admin, KeySource},
    link::{Grant, Member, Role},
    operate::Operate,
};
use lurkt_server::Meta;
use lurkt_service::Sealing;
use lurkt_testkit::forge::Call;
use tempfile::TempDir;

use crate::{
    fixture::{self, ED25519, NAMES, P256, ask, encode},
    input::{self, Input, long},
    operated::{self, Host, MEMBERS, OPERATOR, Peer, STATE},
};

pub fn run(bytes: &[u8]) {
    let input = &mut Input(bytes);
    match input.byte() % 8 {
        RECORDS => authentic_records(input),
        ROOT => drop(Host::start(&seal(PURPOSE_ROOT, input.rest()), [])),
        KEY => drop(import(&seal(PURPOSE_KEY, input.rest()))),
        META => meta(input.rest()),
        CREDENTIAL => credential(input.short(), input.rest()),
        DAMAGED_KEY => damaged_key(input),
        _ => damaged_state(input),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let member = |id: u64, name: &str, index: usize, role| {
        let (tenant, key) = ("default".into(), MEMBERS[index].public());
        encode(&(
            2u8,
            id,
            Member {
                tenant,
                name: name.into(),
                key,
                role,
                revoked: false,
            },
        ))
    };
    let grant = Grant {
        keys: Some(vec![NAMES[0].into()]),
        rate: 5.try_into().ok(),
    };
    let changes = [
        member(1, "operator", OPERATOR, Role::Admin),
        member(2, "engine", 0, Role::Engine(grant)),
        encode(&(0u8, "default", &STATE.keys[0], &ED25519.pkcs8)),
        encode(&(1u8, "default", "gone")),
    ];
    let records = changes.map(|change| long(&change)).concat();
    // Were a format to change, the seeds would silently stop at its first check.
    assert!(forged(&mut Input(&records)).is_some());
    let key = encode(&(Mode::Active, true, &P256.pkcs8));
    import(&seal(PURPOSE_KEY, &key)).unwrap();

    let hex = "ab".repeat(32);
    let meta = |sealing| format!("version = 1\nsealing = \"{sealing}\"\nservice_key = \"{hex}\"\n");
    let costs = format!(
        "[argon2id]\nsalt = \"{}\"\nmemory_kib = 8\npasses = 3\nlanes = 4\n",
        &hex[..32]
    );
    let addresses =
        ["localhost:7443", "[::1]:1", "unix:/run/lurkt"].map(|text| text.parse().unwrap());
    let credential = |private| {
        let text = Credential::text(&addresses, MEMBERS[1].public(), private).unwrap();
        [&[CREDENTIAL, 64], hex.as_bytes(), text.as_bytes()].concat()
    };
    let mut seeds = input::scripts(60);
    seeds.extend([
        [vec![RECORDS, 0], records.clone()].concat(),
        [vec![RECORDS, 7], records].concat(),
        [vec![ROOT], encode(&(&RECORD_KEY[..], &ED25519.pkcs8))].concat(),
        [vec![KEY], key].concat(),
        [&[META], meta("nothing").as_bytes()].concat(),
        [&[META], (meta("passphrase") + &costs).as_bytes()].concat(),
        credential(PrivateHalf::Inline(&MEMBERS[0])),
        credential(PrivateHalf::File(Path::new(KEY_FILE))),
    ]);
    seeds
}

/// A state opens exactly if it is whole and of one moment.
fn damaged_state(input: &mut Input<'_>) {
    let mut root = STATE.root.clone();
    let damaged = input.damage(&mut root);
    let mut records: Vec<_> = input.pick(&STATE.history).values().cloned().collect();
    for _ in 0..input.byte() % 4 {
        let index = usize::from(input.byte()) % records.len();
        match input.byte() % 6 {
            0 => drop(input.damage(&mut records[index])),
            1 if records.len() > 1 => drop(records.remove(index)),
            2 => records.rotate_left(index),
            3 => records.push(
                operated::create(MEMBERS[0].public())
                    .record
                    .bytes
                    .into_vec(),
            ),
            _ => {
                let others: Vec<_> = input.pick(&STATE.history).values().collect();
                records.push(input.pick(&others).to_vec());
            }
        }
    }
    let whole = STATE.history.iter().any(|moment| {
        moment.len() == records.len() && moment.values().all(|record| records.contains(record))
    });
    assert_eq!(Host::start(&root, &records).is_ok(), whole && !damaged);
}

fn damaged_key(input: &mut Input<'_>) {
    let service = fixture::service(Backend::aws_lc_rs(), false);
    ED25519.install(&service, Mode::Active);
    let Ok(Reply::Bytes(mut blob)) = ask(&service, &Request::Admin(Admin::Seal { name: NAMES[0] }))
    else {
        panic!("the key was not sealed");
    };
    let damaged = input.damage(&mut blob);
    assert_eq!(import(&blob).is_err(), damaged);
    assert!(Host::start(&blob, []).is_err() && import(&STATE.root).is_err());
}

/// Loads records of any content, and uses what they hold.
fn authentic_records(input: &mut Input<'_>) {
    let connects = input.byte() % 8 == 7;
    let Some(mut host) = forged(input) else {
        return;
    };
    let Ok(Reply::Names(tenants)) = host.operate(Operate::Tenants) else {
        panic!("the tenants were not listed");
    };
    for tenant in &tenants {
        host.operate(Operate::Keys { tenant, after: "" }).unwrap();
    }
    if connects {
        let members = Request::Admin(Admin::Members {
            tenant: None,
            after: "",
        });
        let change = Request::Admin(Admin::AllowTls12 {
            name: NAMES[0],
            tls12: false,
        });
        let call = Call::new(&STATE.keys[0]);
        for (index, requests) in [
            (OPERATOR, [members, change]),
            (0, [Request::Keys { after: "" }, call.request()]),
        ] {
            let mut peer = Peer::connect(&mut host, &MEMBERS[index]);
            for request in requests {
                assert!(peer.ask(&mut host, &request).is_some() || peer.link.closed);
            }
        }
    }
}

/// Starts a Service on up to eight changes, each in a record with a true tag and digest.
fn forged(input: &mut Input<'_>) -> Option<Host> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &RECORD_KEY);
    let (mut records, mut digest) = (Vec::new(), 0);
    while !input.is_empty() && records.len() < 8 {
        let salt = [records.len() as u8; 16];
        let term = hmac::sign(&key, &[&b"the digest of a record "[..], &salt].concat());
        digest ^= u128::from_be_bytes(term.as_ref()[..16].try_into().unwrap());
        let content = encode(&(records.len() as u64 + 1, digest, input.long()));
        let sealed = encrypt(
            &aead::AES_256_GCM,
            hmac::sign(&key, &salt).as_ref(),
            0,
            &[],
            &content,
        );
        records.push([&[1], &salt[..], &sealed].concat());
    }
    let root = seal(PURPOSE_ROOT, &encode(&(&RECORD_KEY[..], &ED25519.pkcs8)));
    Host::start(&root, &records).ok()
}

fn import(blob: &[u8]) -> Answer {
    let request = Admin::AddKey {
        name: NAMES[0],
        mode: Mode::Active,
        tls12: true,
        source: KeySource::Sealed(blob),
        chain: Vec::new(),
    };
    ask(
        &fixture::service(Backend::aws_lc_rs(), false),
        &Request::Admin(request),
    )
}

fn seal(purpose: u8, content: &[u8]) -> Vec<u8> {
    let (header, key) = (b"lurkt-sealed\x01\0\0", fixture::secret().key(&[]).unwrap());
    [
        &header[..],
        &encrypt(&aead::AES_128_GCM, &key, purpose, header, content),
    ]
    .concat()
}

fn encrypt(
    algorithm: &'static aead::Algorithm,
    key: &[u8],
    nonce: u8,
    header: &[u8],
    content: &[u8],
) -> Vec<u8> {
    let key = aead::LessSafeKey::new(aead::UnboundKey::new(algorithm, key).unwrap());
    let (nonce, mut sealed) = (
        aead::Nonce::assume_unique_for_key([nonce; 12]),
        content.to_vec(),
    );
    key.seal_in_place_append_tag(nonce, aead::Aad::from(header), &mut sealed)
        .unwrap();
    sealed
}

fn meta(text: &[u8]) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("state.toml"), text).unwrap();
    match Meta::read(&folder) {
        Ok(meta) => assert_eq!(meta.version, Meta::VERSION),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

fn credential(key: &[u8], text: &[u8]) {
    // A credential may name any file, and the fuzzer must read none but its own.
    if let Ok(table) = encoding_rs::UTF_8.decode(text).0.parse::<toml::Table>()
        && table
            .get("private_key_file")
            .and_then(|name| name.as_str())
            .is_some_and(|name| name != KEY_FILE)
    {
        return;
    }
    let folder = TempDir::new().unwrap();
    let (path, copy) = (folder.path().join("credential"), folder.path().join("copy"));
    fs::write(folder.path().join(KEY_FILE), key).unwrap();
    fs::write(&path, text).unwrap();
    match Credential::load(&path) {
        Ok(read) => {
            let text = Credential::text(
                &read.addresses,
                read.service,
                PrivateHalf::Inline(&read.identity),
            );
            fs::write(&copy, text.unwrap().as_bytes()).unwrap();
            assert_eq!(
                format!("{:?}", Credential::load(&copy).unwrap()),
                format!("{read:?}")
            );
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

// The first byte of an input.
const RECORDS: u8 = 1;
const ROOT: u8 = 2;
const KEY: u8 = 3;
const META: u8 = 4;
const CREDENTIAL: u8 = 5;
const DAMAGED_KEY: u8 = 6;

const PURPOSE_KEY: u8 = 1;
const PURPOSE_ROOT: u8 = 2;
const RECORD_KEY: [u8; 32] = [8; 32];
const KEY_FILE: &str = "key";
