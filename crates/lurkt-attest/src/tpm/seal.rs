//! Seals secrets to a TPM and its PCRs.

use lurkt_evidence::tpm::PCRS;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tss_esapi::{
    Context, Error, WrapperErrorKind,
    attributes::{ObjectAttributesBuilder, SessionAttributesBuilder},
    constants::SessionType,
    handles::KeyHandle,
    interface_types::{algorithm::HashingAlgorithm::Sha256, session_handles::AuthSession},
    structures::{
        Digest, KeyedHashScheme, Private, Public, PublicKeyedHashParameters, SensitiveData,
        SymmetricDefinition,
    },
    traits::{Marshall, UnMarshall},
};
use zeroize::Zeroizing;

use super::{
    Tpm,
    chip::{self, Failure, Primary, Values},
};
use crate::{Pcrs, RootError};

impl Tpm {
    /// The most bytes in a sealed secret.
    pub const MAX_SECRET: usize = 128;

    /// Gives a blob that only this TPM opens, and only while `pcrs` have their present values.
    ///
    /// The blob is no secret. The secret is encrypted on its way to the TPM and back.
    pub fn seal(&self, secret: &[u8], pcrs: Pcrs) -> Result<Vec<u8>, RootError> {
        if !(1..=Self::MAX_SECRET).contains(&secret.len()) {
            let message = "a TPM seals from 1 to 128 bytes; seal a key, and encrypt with that";
            return Err(RootError(message.into()));
        }
        self.converse(|context| {
            let parent = Primary::Storage.create(context)?.key_handle;
            let values = chip::read(context, pcrs)?;
            let trial = policy_session(context, parent, SessionType::Trial, &values)?;
            let template = template(context.policy_get_digest(trial.try_into()?)?)?;
            let session = salted_session(context, parent, SessionType::Hmac)?;
            let secret = SensitiveData::try_from(secret)?;
            let sealed = context.execute_with_session(Some(session), |context| {
                context.create(parent, template, None, Some(secret), None, None)
            })?;
            let blob = Blob {
                values,
                parent: context.tr_get_name(parent.into())?.value().to_vec(),
                public: sealed.out_public.marshall()?,
                private: sealed.out_private.to_vec(),
            };
            Ok(blob.encode())
        })
    }

    /// Opens a blob from [`Self::seal`]. It says which PCRs have changed, if any have.
    pub fn unseal(&self, blob: &[u8]) -> Result<Zeroizing<Vec<u8>>, RootError> {
        let blob = Blob::decode(blob)?;
        self.converse(|context| {
            let parent = Primary::Storage.create(context)?.key_handle;
            // This also keeps a device on the bus from passing off its own key, to learn the salt.
            if context.tr_get_name(parent.into())?.value() != blob.parent {
                return Err(Failure::Explained(
                    "another TPM sealed it, or this one has been cleared; use the TPM that sealed it"
                        .into(),
                ));
            }
            blob.check(&chip::read(context, blob.pcrs())?)?;
            let public = Public::unmarshall(&blob.public)?;
            let private = Private::try_from(&blob.private[..])?;
            let object = context.execute_with_session(Some(AuthSession::Password), |context| {
                context.load(parent, private, public)
            })?;
            let session = policy_session(context, parent, SessionType::Policy, &blob.values)?;
            let secret = context
                .execute_with_session(Some(session), |context| context.unseal(object.into()))?;
            Ok(Zeroizing::new(secret.to_vec()))
        })
    }

    /// The PCRs that a blob is sealed to.
    pub fn sealed_to(blob: &[u8]) -> Result<Pcrs, RootError> {
        Ok(Blob::decode(blob)?.pcrs())
    }
}

/// Stored as a version byte, this in postcard, and the SHA-256 of both, which tells damage from a
/// changed PCR. The TPM enforces the policy in `public`, whatever `values` says.
#[derive(Serialize, Deserialize)]
struct Blob {
    values: Values,
    /// The storage key's name.
    parent: Vec<u8>,
    public: Vec<u8>,
    private: Vec<u8>,
}

impl Blob {
    fn encode(&self) -> Vec<u8> {
        let bytes = postcard::to_allocvec(&(VERSION, self)).expect("postcard encodes our types");
        [&bytes, digest(&SHA256, &bytes).as_ref()].concat()
    }

    fn decode(bytes: &[u8]) -> Result<Self, RootError> {
        let damaged = || RootError("the sealed secret is damaged; restore it from a backup".into());
        let (bytes, _) = (bytes.split_last_chunk::<32>())
            .filter(|(bytes, sum)| digest(&SHA256, bytes).as_ref() == *sum)
            .ok_or_else(damaged)?;
        let [VERSION, bytes @ ..] = bytes else {
            let message = "the sealed secret has a newer format; upgrade lurkt";
            return Err(RootError(message.into()));
        };
        match postcard::take_from_bytes::<Self>(bytes) {
            Ok((blob, [])) if blob.values.keys().all(|index| *index < PCRS) => Ok(blob),
            _ => Err(damaged()),
        }
    }

    fn pcrs(&self) -> Pcrs {
        Pcrs(self.values.keys().map(|index| 1 << index).sum())
    }

    fn check(&self, now: &Values) -> Result<(), Failure> {
        let changed: Vec<_> = (self.values.iter())
            .filter(|(index, value)| now.get(index) != Some(value))
            .map(|(index, _)| format!("PCR {index}"))
            .collect();
        if changed.is_empty() {
            return Ok(());
        }
        Err(Failure::Explained(format!(
            "{} changed since it was sealed; boot the firmware, boot loader and settings of that time",
            changed.join(" and ")
        )))
    }
}

/// Without `userWithAuth`, only the policy opens the object.
fn template(auth_policy: Digest) -> tss_esapi::Result<Public> {
    Ok(Public::KeyedHash {
        object_attributes: ObjectAttributesBuilder::new()
            .with_fixed_tpm(true)
            .with_fixed_parent(true)
            .with_admin_with_policy(true)
            .with_no_da(true)
            .build()?,
        name_hashing_algorithm: Sha256,
        auth_policy,
        parameters: PublicKeyedHashParameters::new(KeyedHashScheme::Null),
        unique: Digest::default(),
    })
}

/// A session that asserts these values.
fn policy_session(
    context: &mut Context,
    key: KeyHandle,
    kind: SessionType,
    values: &Values,
) -> tss_esapi::Result<AuthSession> {
    let session = salted_session(context, key, kind)?;
    let joined: Vec<u8> = values.values().flatten().copied().collect();
    let expected = Digest::try_from(digest(&SHA256, &joined).as_ref())?;
    let selection = chip::selection(values.keys().copied())?;
    context.policy_pcr(session.try_into()?, expected, selection)?;
    Ok(session)
}

/// A session that encrypts the first parameter of a response, and of an HMAC session's command.
fn salted_session(
    context: &mut Context,
    key: KeyHandle,
    kind: SessionType,
) -> tss_esapi::Result<AuthSession> {
    let cipher = SymmetricDefinition::AES_128_CFB;
    let session = context
        .start_auth_session(Some(key), None, None, kind, cipher, Sha256)?
        .ok_or(Error::WrapperError(WrapperErrorKind::WrongValueFromTpm))?;
    let (attributes, mask) = SessionAttributesBuilder::new()
        .with_continue_session(true)
        .with_decrypt(kind == SessionType::Hmac)
        .with_encrypt(true)
        .build();
    context.tr_sess_set_attributes(session, attributes, mask)?;
    Ok(session)
}

const VERSION: u8 = 1;
