//! The private half of a recovery key, and its file.

use std::{io, path::Path};

use aws_lc_rs::{
    agreement::{self, PrivateKey, UnparsedPublicKey, X25519},
    kem::{DecapsulationKey, ML_KEM_768},
    rand,
};
use lurkt_crypto::parcel;
use lurkt_evidence::sha256;
use lurkt_host::files;
use lurkt_proto::{
    Buffer,
    backup::{Previous, Recovery},
};
use serde::Deserialize;
use zeroize::Zeroizing;

use super::Error;

/// What opens a tenant's backups. It has no `Debug`, and is wiped on drop.
pub struct RecoveryKey {
    /// `the secret behind the lock | X25519 key | ML-KEM-768 decapsulation key`
    secret: Buffer,
    x25519: PrivateKey,
    ml_kem: DecapsulationKey,
    public: Recovery,
}

impl RecoveryKey {
    /// Makes a key.
    pub fn generate() -> Result<Self, Error> {
        let mut secret = Buffer::default();
        rand::fill(secret.grow(64)).map_err(|_| Error::Generate)?;
        let ml_kem = DecapsulationKey::generate(&ML_KEM_768).and_then(|key| key.key_bytes());
        secret.extend(ml_kem.map_err(|_| Error::Generate)?.as_ref());
        Self::from_secret(secret).ok_or(Error::Generate)
    }

    /// Reads a file that [`Self::save`] wrote.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = match files::read_if_present(path, MAX_FILE) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(Error::NoKey),
            bytes => Zeroizing::new(bytes?.ok_or(io::Error::from(io::ErrorKind::NotFound))?),
        };
        let text = Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        // The parser's own message could quote the key.
        let Version { version } = toml::from_str(&text).map_err(|_| Error::NoKey)?;
        if version != VERSION {
            return Err(Error::Newer(version));
        }
        let file: File = toml::from_str(&text).map_err(|_| Error::NoKey)?;
        let mut secret = Buffer::default();
        let digits = file.recovery_key.as_bytes();
        let decoded = hex::decode_to_slice(digits, secret.grow(digits.len() / 2));
        if decoded.is_err() || sha256(&secret) != file.checksum {
            return Err(Error::NoKey);
        }
        Self::from_secret(secret).ok_or(Error::NoKey)
    }

    /// Writes a new file that only its owner can read, durably. It fails if `path` exists.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let head = format!(
            "# A lurkt recovery key. It opens backups: keep it secret, and apart from them.\n\
             # Fingerprint: {}\nversion = {VERSION}\nchecksum = \"{}\"\nrecovery_key = \"",
            hex::encode(self.public.fingerprint()),
            hex::encode(sha256(&self.secret)),
        );
        let mut text = Buffer::from(head.as_bytes());
        hex::encode_to_slice(&*self.secret, text.grow(2 * self.secret.len()))
            .map_err(io::Error::other)?;
        text.extend(b"\"\n");
        files::create(path, &text)
    }

    /// The half that the Service gets. It must reach nobody else, who could forge backups with it.
    pub fn public(&self) -> &Recovery {
        &self.public
    }

    /// What lets another key replace this one. It opens no backup.
    pub fn unlock(&self) -> Previous<'_> {
        Previous::Unlocked(&self.secret[..32])
    }

    /// The content of a parcel that is whole and for this key.
    pub fn open(&self, parcel: &[u8]) -> Option<Buffer> {
        let (share, context) = (&self.public.share, self.public.context());
        parcel::open(parcel, share, &context, |answer| {
            let (ciphertext, point) = answer.split_last_chunk::<32>()?;
            let mut secret =
                Buffer::from(self.ml_kem.decapsulate(ciphertext.into()).ok()?.as_ref());
            let point = UnparsedPublicKey::new(&X25519, point);
            let agreed = agreement::agree(&self.x25519, point, (), |classical| {
                secret.extend(classical);
                Ok(secret)
            });
            agreed.ok()
        })
    }

    fn from_secret(secret: Buffer) -> Option<Self> {
        let (unlock, rest) = secret.split_at_checked(32)?;
        let (x25519, ml_kem) = rest.split_at_checked(32)?;
        let x25519 = PrivateKey::from_private_key(&X25519, x25519).ok()?;
        let point = x25519.compute_public_key().ok()?;
        // FIPS 203, algorithm 16: the encapsulation key is the second part of the other.
        let share = [ml_kem.get(1152..2336)?, point.as_ref()].concat();
        Some(Self {
            x25519,
            ml_kem: DecapsulationKey::new(&ML_KEM_768, ml_kem).ok()?,
            public: Recovery {
                share,
                lock: sha256(unlock),
            },
            secret,
        })
    }
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Deserialize)]
struct File {
    #[serde(with = "hex")]
    checksum: [u8; 32],
    recovery_key: Zeroizing<String>,
}

const VERSION: u32 = 1;
const MAX_FILE: u64 = 64 * 1024;
