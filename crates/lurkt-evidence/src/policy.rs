//! Which claims a verifier accepts.

use alloc::{collections::BTreeMap, format, string::String, vec, vec::Vec};
use core::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Claim, Claims, Kind, Refused, Tcb};

/// One or more [`Expectation`]s, of which evidence must meet one.
///
/// It parses from `KIND:MEASUREMENT`, such as `sgx:` and 64 hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy(Vec<Expectation>);

impl Policy {
    /// The most bytes in an encoded policy: about 200 measurements.
    pub const MAX_LEN: usize = 8 * 1024;

    /// The most expectations in a policy.
    pub const MAX_EXPECTATIONS: usize = 64;

    /// Refuses expectations that would accept any program, or could never be met.
    pub fn new(expectations: Vec<Expectation>) -> Result<Self, BadPolicy> {
        if expectations.is_empty() {
            return Err(BadPolicy(
                "the policy accepts nothing; add an expectation".into(),
            ));
        }
        if expectations.len() > Self::MAX_EXPECTATIONS
            || crate::encode(&(VERSION, &expectations)).len() > Self::MAX_LEN
        {
            return Err(BadPolicy(
                "the policy is too large; remove old measurements, or name a signer".into(),
            ));
        }
        expectations.iter().try_for_each(Expectation::validate)?;
        Ok(Self(expectations))
    }

    /// What it accepts.
    pub fn expectations(&self) -> &[Expectation] {
        &self.0
    }

    /// Checks claims at the time `now`. A refusal is that of the expectation that came closest.
    pub fn check(&self, claims: &Claims, now: u64) -> Result<(), Refused> {
        let mut closest: Option<Refused> = None;
        for expectation in &self.0 {
            let Err(refused) = expectation.check(claims, now) else {
                return Ok(());
            };
            closest = closest
                .filter(|known| known.claim() >= refused.claim())
                .or(Some(refused));
        }
        Err(closest.unwrap_or_else(|| Claim::Kind.because("the policy is empty")))
    }
}

impl FromStr for Policy {
    type Err = BadPolicy;

    fn from_str(text: &str) -> Result<Self, BadPolicy> {
        let (name, digits) = text.trim().split_once(':').unwrap_or_default();
        let mut kinds = Kind::ALL.into_iter();
        let kind = kinds
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                BadPolicy("write KIND:MEASUREMENT, where KIND is tpm, sgx, tdx, snp or test".into())
            })?;
        Self::new(vec![Expectation {
            measurements: vec![hex::decode(digits).unwrap_or_default()],
            ..Expectation::new(kind)
        }])
    }
}

/// States hold policies, so one travels as `version | expectations`, inside a length.
impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&crate::encode(&(VERSION, &self.0)))
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Some(<&[u8]>::deserialize(deserializer)?);
        match bytes
            .filter(|bytes| bytes.len() <= Self::MAX_LEN)
            .and_then(crate::decode)
        {
            Some((VERSION, expectations)) => Self::new(expectations).map_err(de::Error::custom),
            _ => Err(de::Error::custom("not a policy")),
        }
    }
}

/// A policy that cannot be used, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadPolicy(String);

/// The claims expected of one kind of evidence. Set some fields and take the rest from [`Self::new`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectation {
    /// The root of trust.
    pub kind: Kind,
    /// If there are any, the measurement must be one of these.
    pub measurements: Vec<Vec<u8>>,
    /// If there are any, the signer must be one of these.
    pub signers: Vec<Vec<u8>>,
    /// The product, which an SGX signer needs.
    pub product: Option<u16>,
    /// The lowest security version.
    pub min_version: Option<u32>,
    /// The values of PCRs or RTMRs.
    pub registers: BTreeMap<u8, Vec<u8>>,
    /// Whether a program that its host can read is accepted.
    pub allow_debug: bool,
    /// The TCB statuses that are accepted besides [`Tcb::UpToDate`].
    pub allow_tcb: Vec<Tcb>,
    /// The lowest value of each of [`Measured::platform`](crate::Measured::platform).
    pub min_platform: Vec<u8>,
    /// The greatest age of a quote, in seconds.
    pub max_age: u32,
}

impl Expectation {
    /// The default of [`Self::max_age`]: an hour.
    pub const DEFAULT_MAX_AGE: u32 = 60 * 60;

    /// How many seconds a quote may be dated ahead of the verifier's clock.
    pub const CLOCK_SKEW: u64 = 5 * 60;

    /// Expects a recent quote from an up-to-date platform, with debugging off. It still needs a
    /// measurement or a signer.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            measurements: Vec::new(),
            signers: Vec::new(),
            product: None,
            min_version: None,
            registers: BTreeMap::new(),
            allow_debug: false,
            allow_tcb: Vec::new(),
            min_platform: Vec::new(),
            max_age: Self::DEFAULT_MAX_AGE,
        }
    }

    fn validate(&self) -> Result<(), BadPolicy> {
        let (kind, len) = (self.kind, self.kind.digest_len());
        let is = |kinds: &[Kind]| kinds.contains(&kind);
        let mut digests =
            (self.measurements.iter().chain(&self.signers)).chain(self.registers.values());
        let by_signer = self.measurements.is_empty();
        let registers = if kind == Kind::Tpm { 24 } else { 4 };
        let problem = match () {
            () if digests.any(|digest| digest.len() != len) => &format!(
                "a measurement, signer or register has {} hexadecimal digits",
                2 * len
            ),
            () if by_signer && self.signers.is_empty() => "name a measurement or a signer",
            () if !self.signers.is_empty() && is(&[Kind::Tdx, Kind::Test]) => "it has no signer",
            () if by_signer && kind == Kind::Sgx && self.product.is_none() => {
                "a signer needs a product, or any of its enclaves would pass"
            }
            () if by_signer && kind == Kind::Tpm && self.registers.is_empty() => {
                "a signer needs PCRs, or anything that the machine boots would pass"
            }
            () if self.product.is_some() && kind != Kind::Sgx => "it has no product",
            () if self.min_version.is_some() && !is(&[Kind::Sgx, Kind::Snp]) => "it has no version",
            () if !self.registers.is_empty() && !is(&[Kind::Tpm, Kind::Tdx]) => {
                "it has no registers"
            }
            () if self.registers.keys().any(|index| *index >= registers) => {
                &format!("its registers are numbered from 0 to {}", registers - 1)
            }
            () if !self.min_platform.is_empty()
                && (kind, self.min_platform.len()) != (Kind::Snp, 4) =>
            {
                "only snp has platform versions, and it has four"
            }
            () if self.max_age == 0 => "no quote is younger than 0 seconds",
            () => return Ok(()),
        };
        Err(BadPolicy(format!("{kind}: {problem}")))
    }

    /// The checks are in the order of [`Claim`].
    fn check(&self, claims: &Claims, now: u64) -> Result<(), Refused> {
        let found = claims.measured();
        if claims.kind() != self.kind {
            let kinds = format_args!("expected {}, found {}", self.kind, claims.kind());
            return Err(Claim::Kind.because(kinds));
        }
        one_of(Claim::Signer, "", &self.signers, found.signer.as_ref())?;
        if let Some(product) = self
            .product
            .filter(|product| found.product != Some(*product))
        {
            let found = found.product.unwrap_or_default();
            return Err(Claim::Product.because(format_args!("expected {product}, found {found}")));
        }
        one_of(
            Claim::Measurement,
            "",
            &self.measurements,
            Some(&found.measurement),
        )?;
        for (index, value) in &self.registers {
            if found.registers.get(index) != Some(value) {
                let name = if self.kind == Kind::Tpm {
                    "PCR"
                } else {
                    "RTMR"
                };
                let (name, expected) = (format!("{name} {index}: "), core::slice::from_ref(value));
                one_of(Claim::Register, &name, expected, found.registers.get(index))?;
            }
        }
        if let Some(least) = self
            .min_version
            .filter(|least| found.version < Some(*least))
        {
            let found = found.version.unwrap_or_default();
            return Err(Claim::Version.because(format_args!("expected {least}, found {found}")));
        }
        if found.debug && !self.allow_debug {
            return Err(Claim::Debug.because("its host can read its memory"));
        }
        if let Some(tcb) = found
            .tcb
            .filter(|tcb| *tcb != Tcb::UpToDate && !self.allow_tcb.contains(tcb))
        {
            return Err(Claim::Tcb.because(format_args!("found {tcb}")));
        }
        let below = |(index, least): (usize, &u8)| found.platform.get(index) < Some(least);
        if self.min_platform.iter().enumerate().any(below) {
            let versions = format_args!(
                "expected {:?}, found {:?}",
                self.min_platform, found.platform
            );
            return Err(Claim::Tcb.because(versions));
        }
        self.check_age(claims, now)
    }

    fn check_age(&self, claims: &Claims, now: u64) -> Result<(), Refused> {
        let issued = claims.subject().issued;
        let (age, ahead) = (now.saturating_sub(issued), issued.saturating_sub(now));
        Err(Claim::Age.because(match () {
            () if age > self.max_age.into() => {
                format!("it is {age} s old, and {} s are allowed", self.max_age)
            }
            () if ahead > Self::CLOCK_SKEW => {
                format!("it is dated {ahead} s ahead; check both clocks")
            }
            () if claims
                .measured()
                .expires
                .is_some_and(|expires| expires < now) =>
            {
                "its collateral has expired".into()
            }
            () => return Ok(()),
        }))
    }
}

/// An empty list expects nothing.
fn one_of(
    claim: Claim,
    about: &str,
    expected: &[Vec<u8>],
    found: Option<&Vec<u8>>,
) -> Result<(), Refused> {
    if expected.is_empty() || found.is_some_and(|found| expected.contains(found)) {
        return Ok(());
    }
    let expected = match expected {
        [one] => hex::encode(one),
        many => format!("one of {}", many.len()),
    };
    let found = found.map_or("none".into(), hex::encode);
    Err(claim.because(format_args!("{about}expected {expected}, found {found}")))
}

const VERSION: u8 = 1;
