//! Reports of AMD SEV-SNP, laid out as in AMD's "SEV Secure Nested Paging Firmware ABI".
//!
//! AMD's signing key for a product line (ASK) signs a chip's key for one TCB version (VCEK), which
//! signs the report. Nothing is parsed as a certificate until it is known to be AMD's.

use alloc::vec::Vec;

use ring::signature::{ECDSA_P384_SHA384_FIXED, RSA_PSS_2048_8192_SHA384, UnparsedPublicKey};
use x509_cert::{
    Certificate,
    der::{
        self, Decode, Reader, SliceReader,
        asn1::{BitStringRef, ObjectIdentifier},
    },
};

use crate::{Claim, Kind, Measured, Quote, Refused, Tcb};

const VERSION: u8 = 1;

/// A product line.
struct Line {
    /// The SHA-256 of its ASK's certificate, which AMD's root (ARK) signed. Naming the ASK and not
    /// the root keeps out those that AMD has revoked, with no list to fetch.
    ask: &'static str,
    /// Where the boot loader's, TEE's, SNP firmware's and microcode's versions are in a TCB version.
    places: [usize; 4],
}

const LINES: [Line; 3] = [
    // Milan
    Line {
        ask: "67d303bd3905fd38db8b20e0793699870e7fa612eaad5dec358293fd8c0bac1b",
        places: [0, 1, 6, 7],
    },
    // Genoa, Bergamo and Siena
    Line {
        ask: "5464738c1546aed5f2cecf1dc98c5c960a92e8913238a61711bc90ec6e828521",
        places: [0, 1, 6, 7],
    },
    // Turin
    Line {
        ask: "5b77ef5fe7a7a004fd9032668fba9d0fda22f88c4442069a479636a6ae3b3185",
        places: [1, 2, 3, 7],
    },
];

/// The VCEK's extensions for those four versions.
const VERSIONS: [ObjectIdentifier; 4] = [
    ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.1"),
    ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.2"),
    ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.3"),
    ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.8"),
];
/// From Turin on, the version of the first mutable code, which starts a TCB version.
const FMC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.9");
const CHIP: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.4");

impl Quote {
    /// An SEV-SNP report, with the certificates of its product line and its chip, in DER.
    pub fn snp(report: Vec<u8>, ask: &[u8], vcek: &[u8]) -> Self {
        Self {
            kind: Kind::Snp,
            body: report,
            support: crate::encode(&(VERSION, ask, vcek)),
        }
    }
}

pub(crate) fn verify(quote: &Quote, now: u64) -> Result<(Measured, [u8; 64]), Refused> {
    let report = Report::new(&quote.body)?;
    let Some((VERSION, ask, vcek)) = crate::decode::<(u8, &[u8], &[u8])>(&quote.support) else {
        return Err(Claim::Malformed.because("its certificates do not parse"));
    };
    let hash = hex::encode(crate::sha256(ask));
    let (line, ask) = (LINES.iter().find(|line| line.ask == hash))
        .and_then(|line| Some((line, Certificate::from_der(ask).ok()?)))
        .ok_or_else(|| Claim::Quote.because("its ASK is not AMD's for Milan, Genoa or Turin"))?;
    let vcek = issued_by(&ask, vcek)
        .ok_or_else(|| Claim::Quote.because("its VCEK is not signed by its ASK"))?;
    let expires = valid_until(&ask, now)?.min(valid_until(&vcek, now)?);
    report.check_vcek(&vcek, line.places)?;
    report.check_signature(public_key(&vcek))?;
    let mut measured = report.measured(line.places)?;
    measured.expires = Some(expires);
    Ok((measured, report.at(Report::DATA)))
}

fn public_key(certificate: &Certificate) -> &[u8] {
    let key = certificate.tbs_certificate().subject_public_key_info();
    key.subject_public_key.raw_bytes()
}

fn issued_by(issuer: &Certificate, certificate: &[u8]) -> Option<Certificate> {
    let (signed, _algorithm, signature) = (SliceReader::new(certificate).ok()?)
        .sequence(|fields| -> der::Result<_> {
            Ok((
                fields.tlv_bytes()?,
                fields.tlv_bytes()?,
                BitStringRef::decode(fields)?,
            ))
        })
        .ok()?;
    UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA384, public_key(issuer))
        .verify(signed, signature.as_bytes()?)
        .ok()?;
    Certificate::from_der(certificate).ok()
}

fn valid_until(certificate: &Certificate, now: u64) -> Result<u64, Refused> {
    let validity = certificate.tbs_certificate().validity();
    let [from, until] =
        [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
    match (from..=until).contains(&now) {
        true => Ok(until),
        false => Err(Claim::Age.because("a certificate has expired, or is not valid yet")),
    }
}

/// An `ATTESTATION_REPORT`.
pub(crate) struct Report<'a>(&'a [u8; 0x4a0]);

impl<'a> Report<'a> {
    const VERSION: usize = 0x00;
    const GUEST_SVN: usize = 0x04;
    const POLICY: usize = 0x08;
    const VMPL: usize = 0x30;
    const KEY_INFO: usize = 0x48;
    const DATA: usize = 0x50;
    const MEASUREMENT: usize = 0x90;
    const ID_KEY: usize = 0xe0;
    const REPORTED_TCB: usize = 0x180;
    const CHIP: usize = 0x1a0;
    const LAUNCH_TCB: usize = 0x1f0;
    const SIGNATURE: usize = 0x2a0;

    pub(crate) fn new(bytes: &'a [u8]) -> Result<Self, Refused> {
        let report = (bytes.try_into().ok().map(Self))
            .filter(|report| matches!(report.word(Self::VERSION), 2..=6))
            .ok_or_else(|| Claim::Malformed.because("it is no SEV-SNP report of version 2 to 6"))?;
        // Bit 1 masks the chip's key, and bits 2 to 4 choose another.
        match report.word(Self::KEY_INFO) & 0b11110 {
            0 => Ok(report),
            _ => Err(Claim::Quote.because("it is not signed by a VCEK; VLEKs are not supported")),
        }
    }

    /// Every offset is a constant within the report.
    fn at<const N: usize>(&self, offset: usize) -> [u8; N] {
        core::array::from_fn(|index| self.0[offset + index])
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.at(offset))
    }

    /// Without this, a key that leaked from old firmware could claim any later version.
    pub(crate) fn check_vcek(&self, vcek: &Certificate, places: [usize; 4]) -> Result<(), Refused> {
        let extension = |id| {
            let mut all = vcek.tbs_certificate().extensions()?.iter();
            Some(all.find(|found| found.extn_id == id)?.extn_value.as_bytes())
        };
        // Turin's ids have 8 bytes, which a report pads with zeros.
        let chip = self.at::<64>(Self::CHIP);
        let padding = extension(CHIP).and_then(|id| chip.strip_prefix(id));
        if !padding.is_some_and(|padding| padding.iter().all(|byte| *byte == 0)) {
            return Err(Claim::Quote.because("its VCEK is for another chip, or its id is masked"));
        }
        let tcb = self.at::<8>(Self::REPORTED_TCB);
        let fmc = extension(FMC).map(|_| (FMC, 0));
        let same =
            |(id, place): (_, usize)| extension(id).map(u8::from_der) == Some(Ok(tcb[place]));
        match VERSIONS.into_iter().zip(places).chain(fmc).all(same) {
            true => Ok(()),
            false => Err(Claim::Quote.because("its VCEK is for another version of the firmware")),
        }
    }

    /// The signature's two numbers are little-endian, and each is padded to 72 bytes.
    fn check_signature(&self, key: &[u8]) -> Result<(), Refused> {
        let mut numbers = [0, 72].map(|offset| self.at::<48>(Self::SIGNATURE + offset));
        numbers.iter_mut().for_each(|number| number.reverse());
        UnparsedPublicKey::new(&ECDSA_P384_SHA384_FIXED, key)
            .verify(&self.0[..Self::SIGNATURE], numbers.as_flattened())
            .map_err(|_| Claim::Quote.because("it is not signed by its VCEK"))
    }

    pub(crate) fn measured(&self, places: [usize; 4]) -> Result<Measured, Refused> {
        const MIGRATION_AGENT: u32 = 1 << 18;
        const DEBUG: u32 = 1 << 19;
        let policy = self.word(Self::POLICY);
        if policy & MIGRATION_AGENT != 0 {
            return Err(Claim::Quote.because("a migration agent may export the guest"));
        }
        // The measurement is of the code at level 0. The host's own requests have all bits set.
        if self.word(Self::VMPL) != 0 {
            return Err(Claim::Quote.because("it was not requested by the guest at VMPL 0"));
        }
        let signer = Some(self.at::<48>(Self::ID_KEY)).filter(|digest| *digest != [0; 48]);
        // An update does not undo what older firmware let happen to a running guest.
        let [reported, launch] = [Self::REPORTED_TCB, Self::LAUNCH_TCB].map(|at| self.at::<8>(at));
        Ok(Measured {
            measurement: self.at::<48>(Self::MEASUREMENT).to_vec(),
            signer: signer.map(Vec::from),
            version: signer.map(|_| self.word(Self::GUEST_SVN)),
            debug: policy & DEBUG != 0,
            // AMD signs no rating, and a floor built in here would be stale by its next bulletin.
            // So a policy must accept this status, and should name its own floor.
            tcb: Some(Tcb::OutOfDate),
            platform: places
                .map(|place| reported[place].min(launch[place]))
                .to_vec(),
            ..Measured::default()
        })
    }
}
