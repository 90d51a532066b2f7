//! Quotes of a TPM 2.0: ECDSA on P-256 with SHA-256, over the SHA-256 bank of PCRs.
//!
//! | Part | Bytes |
//! |---|---|
//! | [`Quote::body`] | `TPMS_ATTEST`, then the signature's `r` and `s` (32 each) |
//! | [`Quote::support`] | Version 1 (1), the key (65), the report data (64), each quoted PCR in rising order (32) |
//! | [`Measured::signer`] | The SHA-256 of the key, which is the uncompressed point `04 x y` |
//! | [`Measured::measurement`] | The SHA-256 of `"lurkt tpm 1\0"`, the signer, the selection (4, big-endian, bit *n* for PCR *n*) and the quote's PCR digest |
//!
//! No certificate vouches for the key. A policy pins it, so its signer or measurement must have
//! been read on the machine itself, at a time when that machine was trusted.

use alloc::{collections::BTreeMap, vec::Vec};

use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};

use crate::{Claim, Kind, Measured, Quote, Refused, sha256};

/// How many PCRs a TPM has.
pub const PCRS: u8 = 24;

/// What a TPM is to sign as its qualifying data. Some have no room for all 64 bytes.
pub fn qualifying_data(report_data: &[u8; 64]) -> [u8; 32] {
    sha256(report_data)
}

/// Puts a quote together from what a TPM gave. It checks nothing.
pub fn quote(
    attest: &[u8],
    signature: &[u8; 64],
    key: &[u8; 65],
    report_data: &[u8; 64],
    pcrs: &BTreeMap<u8, [u8; 32]>,
) -> Quote {
    let mut support = [&[VERSION][..], key, report_data].concat();
    support.extend(pcrs.values().flatten());
    Quote {
        kind: Kind::Tpm,
        body: [attest, signature].concat(),
        support,
    }
}

pub(crate) fn verify(quote: &Quote) -> Result<(Measured, [u8; 64]), Refused> {
    let not_a_quote = || Claim::Malformed.because("it is not a TPM's quote of SHA-256 PCRs");
    let (signed, signature) = (quote.body.split_last_chunk::<64>()).ok_or_else(not_a_quote)?;
    let attest = Attest::read(signed).ok_or_else(not_a_quote)?;
    let support = Support::read(&quote.support)
        .filter(|support| support.values.len() == attest.pcrs().count())
        .ok_or_else(|| Claim::Malformed.because("the TPM's key or PCR values are incomplete"))?;

    UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, support.key)
        .verify(signed, signature)
        .map_err(|_| Claim::Quote.because("the TPM's signature is wrong"))?;
    if attest.qualifying_data != qualifying_data(support.report_data) {
        return Err(Claim::Quote.because("the TPM quoted other report data"));
    }
    if attest.digest != sha256(support.values.as_flattened()) {
        return Err(Claim::Quote.because("the TPM quoted other PCR values"));
    }

    let signer = sha256(support.key);
    let selection = attest.selection.to_be_bytes();
    let measurement = sha256(&[&b"lurkt tpm 1\0"[..], &signer, &selection, attest.digest].concat());
    let values = support.values.iter().map(Vec::from);
    let measured = Measured {
        measurement: measurement.into(),
        signer: Some(signer.into()),
        registers: attest.pcrs().zip(values).collect(),
        ..Measured::default()
    };
    Ok((measured, *support.report_data))
}

/// A `TPMS_ATTEST` that holds a `TPMS_QUOTE_INFO` (TPM 2.0 Library, Part 2, 10.12).
struct Attest<'a> {
    qualifying_data: &'a [u8],
    selection: u32,
    digest: &'a [u8],
}

impl<'a> Attest<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Reader(bytes);
        // A restricted key signs nothing that starts with this, unless the TPM wrote it.
        input.expect(TPM_GENERATED_VALUE)?;
        input.expect(TPM_ST_ATTEST_QUOTE)?;
        let _qualified_signer = input.sized()?;
        let qualifying_data = input.sized()?;
        let _clock_and_firmware = input.array::<25>()?;
        input.expect(ONE_BANK)?;
        input.expect(TPM_ALG_SHA256)?;
        let [len] = *input.array()?;
        let bitmap = input.take(len.into())?;
        let mut selection = [0; 4];
        selection.get_mut(..bitmap.len())?.copy_from_slice(bitmap);
        let selection = u32::from_le_bytes(selection);
        let digest = input.sized()?;
        (input.0.is_empty() && (1..1 << PCRS).contains(&selection)).then_some(Self {
            qualifying_data,
            selection,
            digest,
        })
    }

    fn pcrs(&self) -> impl Iterator<Item = u8> {
        (0..PCRS).filter(|index| self.selection >> index & 1 == 1)
    }
}

struct Support<'a> {
    key: &'a [u8; 65],
    report_data: &'a [u8; 64],
    values: &'a [[u8; 32]],
}

impl<'a> Support<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Reader(bytes);
        input.expect([VERSION])?;
        let (key, report_data) = (input.array()?, input.array()?);
        let (values, rest) = input.0.as_chunks();
        rest.is_empty().then_some(Self {
            key,
            report_data,
            values,
        })
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn expect<const N: usize>(&mut self, bytes: [u8; N]) -> Option<()> {
        (*self.array()? == bytes).then_some(())
    }

    /// A `TPM2B`.
    fn sized(&mut self) -> Option<&'a [u8]> {
        let len = u16::from_be_bytes(*self.array()?);
        self.take(len.into())
    }
}

const VERSION: u8 = 1;
const TPM_GENERATED_VALUE: [u8; 4] = *b"\xffTCG";
const TPM_ST_ATTEST_QUOTE: [u8; 2] = [0x80, 0x18];
const TPM_ALG_SHA256: [u8; 2] = [0x00, 0x0b];
const ONE_BANK: [u8; 4] = 1u32.to_be_bytes();
