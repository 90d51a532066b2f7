//! One conversation with a TPM.
//!
//! The TSS prints each failed command on standard error, and only the environment variable
//! `TSS2_LOG` stops it. So every failure that can be foreseen is looked for first.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use ring::digest::{SHA256, digest};
use tss_esapi::{
    Context,
    attributes::ObjectAttributesBuilder,
    constants::{PropertyTag, Tss2ResponseCodeKind as Code},
    interface_types::{
        algorithm::HashingAlgorithm::Sha256, ecc::EccCurve, resource_handles::Hierarchy,
        session_handles::AuthSession,
    },
    structures::{
        CreatePrimaryKeyResult, Digest, EccParameter, EccPoint, EccScheme, HashScheme,
        KeyDerivationFunctionScheme, PcrSelectionList, PcrSlot, Public, PublicEccParameters,
        SymmetricDefinitionObject,
    },
};

use super::Tpm;
use crate::{Pcrs, RootError};

/// The values of some PCRs.
pub(super) type Values = BTreeMap<u8, [u8; 32]>;

pub(super) enum Failure {
    Tss(tss_esapi::Error),
    Explained(String),
}

impl From<tss_esapi::Error> for Failure {
    fn from(error: tss_esapi::Error) -> Self {
        Self::Tss(error)
    }
}

impl Tpm {
    /// Runs `work` in a context of its own, which flushes its keys and sessions when it is dropped.
    pub(super) fn converse<T>(
        &self,
        work: impl Fn(&mut Context) -> Result<T, Failure>,
    ) -> Result<T, RootError> {
        // Without a resource manager, a TPM has room for the keys of one conversation.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        self.address.probe()?;
        let mut pauses = [50, 200, 800].map(Duration::from_millis).into_iter();
        loop {
            let context = Context::new(self.address.tcti.clone()).map_err(Failure::Tss);
            let error = match context.and_then(|mut context| work(&mut context)) {
                Ok(value) => return Ok(value),
                Err(Failure::Explained(message)) => return Err(RootError(message)),
                Err(Failure::Tss(error)) => error,
            };
            let code = match error {
                tss_esapi::Error::Tss2Error(code) => code.kind(),
                tss_esapi::Error::WrapperError(_) => None,
            };
            let advice = match code {
                Some(Code::ObjectMemory | Code::SessionMemory | Code::PcrChanged) => {
                    if let Some(pause) = pauses.next() {
                        thread::sleep(pause);
                        continue;
                    }
                    "another program is using it or has left it full; try again, or restart it"
                }
                Some(Code::Initialize) => "start it up, as swtpm's `--flags startup-clear` does",
                _ => "check that it is a TPM 2.0 with P-256, SHA-256 and AES",
            };
            let address = &self.address;
            return Err(RootError(format!(
                "the TPM at {address} failed: {error}; {advice}"
            )));
        }
    }
}

/// A key that the TPM derives from a seed and a template. A change to a template would change
/// every measurement, or lose every sealed secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Primary {
    /// Signs only what the TPM itself wrote.
    Attestation,
    /// Wraps sealed secrets, and takes the salts of sessions.
    Storage,
}

impl Primary {
    pub(super) fn create(self, context: &mut Context) -> Result<CreatePrimaryKeyResult, Failure> {
        // The bits are `endorsementAuthSet` and `ownerAuthSet` of TPMA_PERMANENT.
        let (hierarchy, name, has_password) = match self {
            Self::Attestation => (Hierarchy::Endorsement, "endorsement", 1 << 1),
            Self::Storage => (Hierarchy::Owner, "owner", 1 << 0),
        };
        let permanent = context.get_tpm_property(PropertyTag::Permanent)?;
        if permanent.is_some_and(|flags| flags & has_password != 0) {
            return Err(Failure::Explained(format!(
                "the TPM's {name} hierarchy has a password; remove it with `tpm2_changeauth -c {name} -p PASSWORD`"
            )));
        }
        let template = self.template()?;
        Ok(
            context.execute_with_session(Some(AuthSession::Password), |context| {
                context.create_primary(hierarchy, template, None, None, None, None)
            })?,
        )
    }

    fn template(self) -> tss_esapi::Result<Public> {
        let (symmetric, scheme) = match self {
            Self::Attestation => (
                SymmetricDefinitionObject::Null,
                EccScheme::EcDsa(HashScheme::new(Sha256)),
            ),
            Self::Storage => (SymmetricDefinitionObject::AES_128_CFB, EccScheme::Null),
        };
        let object_attributes = ObjectAttributesBuilder::new()
            .with_fixed_tpm(true)
            .with_fixed_parent(true)
            .with_sensitive_data_origin(true)
            .with_user_with_auth(true)
            // There is no password to guess, and power cuts would count towards a lockout.
            .with_no_da(true)
            .with_restricted(true)
            .with_sign_encrypt(self == Self::Attestation)
            .with_decrypt(self == Self::Storage)
            .build()?;
        let (curve, kdf) = (EccCurve::NistP256, KeyDerivationFunctionScheme::Null);
        let label = EccParameter::try_from(digest(&SHA256, b"lurkt tpm key 1").as_ref())?;
        Ok(Public::Ecc {
            object_attributes,
            name_hashing_algorithm: Sha256,
            auth_policy: Digest::default(),
            parameters: PublicEccParameters::new(symmetric, scheme, curve, kdf),
            unique: EccPoint::new(label.clone(), label),
        })
    }
}

/// Reads them one at a time, since a TPM answers with only as many as it likes.
pub(super) fn read(context: &mut Context, pcrs: Pcrs) -> Result<Values, Failure> {
    let read_one = |index| {
        let (_, _, digests) = context.pcr_read(selection([index].into_iter())?)?;
        let value = digests.value().first();
        match value.and_then(|value| value.value().try_into().ok()) {
            Some(value) => Ok((index, value)),
            None => Err(Failure::Explained(format!(
                "the TPM has no SHA-256 PCR {index}; turn that bank on in the firmware's settings"
            ))),
        }
    };
    pcrs.iter().map(read_one).collect()
}

pub(super) fn selection(pcrs: impl Iterator<Item = u8>) -> tss_esapi::Result<PcrSelectionList> {
    let slots = pcrs.map(|index| PcrSlot::try_from(1u32 << index));
    match &slots.collect::<Result<Vec<_>, _>>()?[..] {
        [] => PcrSelectionList::builder().build(),
        slots => (PcrSelectionList::builder().with_selection(Sha256, slots)).build(),
    }
}
