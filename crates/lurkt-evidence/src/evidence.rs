//! A root of trust's word on an attestation key.

use alloc::vec::Vec;
use core::fmt;

use ring::digest;
use serde::{Deserialize, Serialize};

use crate::{Claim, Claims, Measured, Refused};

/// A quote of an attestation key. Receipt files hold it, so its encoding is part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// What was quoted.
    pub subject: Subject,
    /// The quote, whose report data is [`Subject::report_data`].
    pub quote: Quote,
}

impl Evidence {
    /// Checks the quote at the time `now`. Anyone can make evidence that passes, with a TPM of
    /// their own for one, so the claims mean nothing until a [`Policy`](crate::Policy) takes them.
    pub fn verify(&self, now: u64) -> Result<Claims, Refused> {
        let (measured, data) = self.quote.verify(now)?;
        if data != self.subject.report_data() {
            return Err(Claim::Quote.because("it is of another key or time"));
        }
        Ok(Claims::new(self.quote.kind, self.subject, measured))
    }
}

/// An Ed25519 public key whose private half never leaves the attested program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttestationKey(#[serde(with = "serde_bytes")] pub [u8; 32]);

/// What a root of trust is asked to quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// The key, which is new for each quote.
    pub key: AttestationKey,
    /// When it was made, by the attested machine's clock.
    pub issued: u64,
}

impl Subject {
    /// The 64 bytes that go into the quote.
    pub fn report_data(&self) -> [u8; 64] {
        let input = [
            b"lurkt evidence 1\0",
            &self.key.0[..],
            &self.issued.to_be_bytes(),
        ];
        let mut data = [0; 64];
        data.copy_from_slice(digest::digest(&digest::SHA512, &input.concat()).as_ref());
        data
    }
}

/// A root of trust's signed statement, in that root's own format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// The root of trust.
    pub kind: Kind,
    /// The statement and its signature.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
    /// What it takes to verify that offline: keys, certificates or collateral.
    #[serde(with = "serde_bytes")]
    pub support: Vec<u8>,
}

impl Quote {
    /// The most bytes in a quote with its support. Intel's, the largest, take about 15 KiB.
    pub const MAX_LEN: usize = 56 * 1024;

    /// An unsigned quote of [`Kind::Test`], which claims whatever it is told to.
    pub fn test(measurement: [u8; 32], report_data: &[u8; 64]) -> Self {
        Self {
            kind: Kind::Test,
            body: [&measurement[..], report_data].concat(),
            support: Vec::new(),
        }
    }

    /// Whether it is within [`Self::MAX_LEN`].
    pub fn fits(&self) -> bool {
        self.body.len() + self.support.len() <= Self::MAX_LEN
    }

    /// What the quote says and its report data, if it is genuine at the time `now`.
    pub fn verify(&self, now: u64) -> Result<(Measured, [u8; 64]), Refused> {
        if !self.fits() {
            return Err(Claim::Malformed.because("it is over the size limit"));
        }
        let _ = now;
        match self.kind {
            Kind::Tpm => crate::tpm::verify(self),
            Kind::Test => self.open_test(),
            #[cfg(feature = "dcap")]
            Kind::Sgx | Kind::Tdx => crate::dcap::verify(self, now),
            #[cfg(not(feature = "dcap"))]
            Kind::Sgx | Kind::Tdx => Err(Claim::Unsupported.because("it needs the `dcap` feature")),
            #[cfg(feature = "snp")]
            Kind::Snp => crate::snp::verify(self, now),
            #[cfg(not(feature = "snp"))]
            Kind::Snp => Err(Claim::Unsupported.because("it needs the `snp` feature")),
        }
    }

    fn open_test(&self) -> Result<(Measured, [u8; 64]), Refused> {
        let (measurement, data) = (self.body.split_last_chunk())
            .filter(|(measurement, _)| measurement.len() == 32 && self.support.is_empty())
            .ok_or_else(|| Claim::Malformed.because("a test quote has 96 bytes"))?;
        let measured = Measured {
            measurement: measurement.to_vec(),
            ..Measured::default()
        };
        Ok((measured, *data))
    }
}

/// A kind of root of trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A TPM 2.0, which measures how a machine booted.
    Tpm,
    /// An Intel SGX enclave, quoted through DCAP.
    Sgx,
    /// An Intel TDX virtual machine.
    Tdx,
    /// An AMD SEV-SNP virtual machine.
    Snp,
    /// None: a test or a simulation. Anyone can forge it.
    Test,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Tpm, Self::Sgx, Self::Tdx, Self::Snp, Self::Test];

    /// Its name in flags and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tpm => "tpm",
            Self::Sgx => "sgx",
            Self::Tdx => "tdx",
            Self::Snp => "snp",
            Self::Test => "test",
        }
    }

    /// How many bytes its measurements and signers have.
    pub fn digest_len(self) -> usize {
        match self {
            Self::Tpm | Self::Sgx | Self::Test => 32,
            Self::Tdx | Self::Snp => 48,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
