//! Quotes PCRs.

use lurkt_evidence::{Quote, tpm};
use tss_esapi::{
    Context, Error, WrapperErrorKind,
    interface_types::session_handles::AuthSession,
    structures::{CreatePrimaryKeyResult, Data, Public, Signature, SignatureScheme},
    traits::Marshall,
};

use super::{
    Tpm,
    chip::{self, Failure, Primary, Values},
};
use crate::{Pcrs, Root, RootError};

impl Root for Tpm {
    fn quote(&self, report_data: &[u8; 64], _: Option<&[u8]>) -> Result<Quote, RootError> {
        if self.pcrs == Pcrs::NONE {
            return Err(RootError(
                "a quote of no PCRs says nothing of what has booted; name at least one".into(),
            ));
        }
        self.converse(|context| {
            let key = Primary::Attestation.create(context)?;
            for _ in 0..ATTEMPTS {
                let values = chip::read(context, self.pcrs)?;
                let quote = sign(context, &key, report_data, &values)?;
                match quote.verify(0) {
                    Ok(_) => return Ok(quote),
                    Err(_) if chip::read(context, self.pcrs)? != values => {}
                    Err(refused) => {
                        let message = format!("{refused}; update the TPM's firmware");
                        return Err(Failure::Explained(message));
                    }
                }
            }
            Err(Failure::Explained(
                "the PCRs keep changing; leave out those that are extended after boot, such as 10"
                    .into(),
            ))
        })
    }
}

fn sign(
    context: &mut Context,
    key: &CreatePrimaryKeyResult,
    report_data: &[u8; 64],
    values: &Values,
) -> tss_esapi::Result<Quote> {
    let data = Data::try_from(&tpm::qualifying_data(report_data)[..])?;
    let selection = chip::selection(values.keys().copied())?;
    let (attest, signature) = context
        .execute_with_session(Some(AuthSession::Password), |context| {
            context.quote(key.key_handle, data, SignatureScheme::Null, selection)
        })?;
    let (Signature::EcDsa(signature), Public::Ecc { unique, .. }) = (signature, &key.out_public)
    else {
        return Err(WRONG_VALUE);
    };
    let mut point = [4; 65];
    point[1..].copy_from_slice(&pair(unique.x(), unique.y())?);
    let signature = pair(signature.signature_r(), signature.signature_s())?;
    let attest = attest.marshall()?;
    Ok(tpm::quote(&attest, &signature, &point, report_data, values))
}

/// Two numbers of 32 bytes each. A TPM may leave out leading zeros.
fn pair(first: &[u8], second: &[u8]) -> tss_esapi::Result<[u8; 64]> {
    let mut both = [0; 64];
    for (half, number) in both.chunks_mut(32).zip([first, second]) {
        let zeros = half.len().checked_sub(number.len()).ok_or(WRONG_VALUE)?;
        half[zeros..].copy_from_slice(number);
    }
    Ok(both)
}

const ATTEMPTS: usize = 8;
const WRONG_VALUE: Error = Error::WrapperError(WrapperErrorKind::WrongValueFromTpm);
