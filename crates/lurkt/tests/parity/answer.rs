//! A server's output as its client would read it, without the parts that are random.

use lurkt::{AcceptError, Refusal};
use lurkt_proto::reader::Reader;
use ring::{aead, digest, hkdf};
use rustls::{AlertDescription, NamedGroup};

#[derive(Debug)]
pub(crate) struct Answer {
    /// The whole HelloRetryRequest.
    pub(crate) retry: Option<Vec<u8>>,
    pub(crate) end: End,
    pub(crate) seen: Seen,
    pub(crate) error: AcceptError,
}

#[derive(Debug, PartialEq)]
pub(crate) enum End {
    /// Everything through Finished or ServerHelloDone.
    Flight(Flight),
    /// In plaintext or not, and whatever came before it.
    Alert(AlertDescription),
    Silence,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Flight {
    pub(crate) tls13: bool,
    pub(crate) suite: u16,
    pub(crate) group: u16,
    pub(crate) scheme: Option<u16>,
    /// The index of the identity that was accepted.
    pub(crate) psk: Option<u16>,
    /// The extensions that are not random, with ALPN and the acknowledgement of the name.
    pub(crate) extensions: Vec<(u16, Vec<u8>)>,
    /// The types of the messages, in order.
    pub(crate) messages: Vec<u8>,
}

/// What the config's resolver and key log were given.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    pub(crate) name: Option<String>,
    /// The groups of each ClientHello.
    pub(crate) groups: Vec<Vec<NamedGroup>>,
    pub(crate) secret: Vec<u8>,
}

impl Answer {
    pub(crate) fn read(output: &[u8], seen: Seen, error: AcceptError) -> Self {
        let end = End::Silence;
        let mut answer = Self {
            retry: None,
            end,
            seen,
            error,
        };
        answer.read_records(reader(output)).unwrap();
        answer
    }

    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let served = matches!(self.end, End::Flight(_));
        (&self.retry, &self.end) == (&other.retry, &other.end)
            && (!served || self.seen.name == other.seen.name)
    }

    fn read_records(&mut self, mut records: Reader<'_>) -> Result<(), Refusal> {
        let (mut flight, mut sequence) = (Flight::default(), 0);
        while let Ok(header) = records.clone().take(5) {
            let mut kind = records.take(3)?[0];
            let mut body = records.vector(2)?.rest().to_vec();
            if kind == APPLICATION_DATA {
                if matches!(self.end, End::Flight(_)) {
                    // All that can follow Finished is an alert, under a key that was not logged.
                    self.end = End::Alert(AlertDescription::Unknown(0xff));
                    break;
                }
                body = decrypt(flight.suite, &self.seen.secret, sequence, header, body);
                (kind, sequence) = (body.pop().unwrap(), sequence + 1);
            }
            if kind == ALERT {
                self.end = End::Alert(body[1].into());
            }
            let mut messages = reader(if kind == HANDSHAKE { &body } else { &[] });
            while let Ok(&[kind]) = messages.take(1) {
                let message = messages.vector(3)?;
                if kind == 2 && message.rest()[2..34] == *retry_random().as_ref() {
                    self.retry = Some(body.clone());
                } else if flight.add(kind, message)? {
                    self.end = End::Flight(flight.clone());
                }
            }
        }
        Ok(())
    }
}

impl Flight {
    /// Says whether that was the last message.
    fn add(&mut self, kind: u8, mut body: Reader<'_>) -> Result<bool, Refusal> {
        self.messages.push(kind);
        match kind {
            2 => {
                body.take(34)?;
                body.vector(1)?;
                self.suite = body.code()?;
                body.take(1)?;
                self.add_extensions(body)?;
            }
            8 => self.add_extensions(body)?,
            12 => {
                body.take(1)?;
                self.group = body.code()?;
                body.vector(1)?;
                self.scheme = Some(body.code()?);
            }
            15 => self.scheme = Some(body.code()?),
            _ => {}
        }
        Ok(matches!(kind, 14 | 20))
    }

    fn add_extensions(&mut self, list: Reader<'_>) -> Result<(), Refusal> {
        if list.rest().is_empty() {
            return Ok(());
        }
        for (code, mut body) in list.last_vector(2)?.table(Refusal::RepeatedExtension)? {
            match code {
                // The Engine always acknowledges `session_ticket` in TLS 1.2, and then issues none.
                35 => {}
                41 => self.psk = Some(body.code()?),
                43 => self.tls13 = true,
                51 => self.group = body.code()?,
                _ => self.extensions.push((code, body.rest().to_vec())),
            }
        }
        Ok(())
    }
}

pub(crate) fn reader(bytes: &[u8]) -> Reader<'_> {
    Reader::new(bytes, Refusal::MalformedFlight)
}

/// `HKDF-Expand-Label` (RFC 8446, 7.1).
pub(crate) fn expand(secret: &hkdf::Prk, label: &str, context: &[u8], len: usize) -> Vec<u8> {
    struct Len(usize);

    impl hkdf::KeyType for Len {
        fn len(&self) -> usize {
            self.0
        }
    }

    let head = [0, len as u8, 6 + label.len() as u8];
    let info = [
        &head[..],
        b"tls13 ",
        label.as_bytes(),
        &[context.len() as u8],
        context,
    ];
    let mut output = vec![0; len];
    secret
        .expand(&info, Len(len))
        .unwrap()
        .fill(&mut output)
        .unwrap();
    output
}

fn decrypt(suite: u16, secret: &[u8], sequence: u8, header: &[u8], mut body: Vec<u8>) -> Vec<u8> {
    let (hash, cipher) = match suite {
        0x1301 => (hkdf::HKDF_SHA256, &aead::AES_128_GCM),
        0x1302 => (hkdf::HKDF_SHA384, &aead::AES_256_GCM),
        _ => (hkdf::HKDF_SHA256, &aead::CHACHA20_POLY1305),
    };
    let secret = hkdf::Prk::new_less_safe(hash, secret);
    let key = aead::UnboundKey::new(cipher, &expand(&secret, "key", &[], cipher.key_len()));
    let mut nonce = expand(&secret, "iv", &[], 12);
    nonce[11] ^= sequence;
    let nonce = aead::Nonce::try_assume_unique_for_key(&nonce).unwrap();
    aead::LessSafeKey::new(key.unwrap())
        .open_in_place(nonce, aead::Aad::from(header), &mut body)
        .expect("the record is under the logged secret")
        .to_vec()
}

fn retry_random() -> digest::Digest {
    digest::digest(&digest::SHA256, b"HelloRetryRequest")
}

const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
