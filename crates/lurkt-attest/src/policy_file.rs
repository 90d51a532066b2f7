//! A policy as a TOML file.

use std::{collections::BTreeMap, fmt::Display, ops::Range, path::Path};

use lurkt_evidence::{Expectation, Kind, Policy, Tcb};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use toml::Spanned;

use crate::file::{about, read};

/// Reads a policy file, in UTF-8 or, after a byte order mark, UTF-16.
///
/// ```toml
/// [[accept]]
/// kind = "sgx"
/// signer = "83d719e77deaca1470f6baf62a4d774303c899db69020f9c70ee1dfc08c7ce9e"
/// product = 1
/// min_version = 3
/// ```
///
/// Each `[[accept]]` is an [`Expectation`], and evidence must meet one of them.
pub fn load_policy(path: impl AsRef<Path>) -> Result<Policy, PolicyFileError> {
    let path = path.as_ref();
    let bytes = read(path).map_err(|error| PolicyFileError(error.0))?;
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|problem| PolicyFileError(about(path, problem).0))
}

/// The text of a file from which [`load_policy`] reads this policy.
pub fn policy_text(policy: &Policy) -> String {
    let file = File {
        version: Some(Version),
        accept: policy.expectations().iter().map(Accept::of).collect(),
    };
    toml::to_string(&file).expect("TOML can hold these types")
}

/// A policy file that cannot be used: its name, the line if there is one, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyFileError(String);

fn parse(text: &str) -> Result<Policy, String> {
    // The line is not quoted: the file could be a credential, named by mistake.
    let at = |span: Option<Range<usize>>, problem: &dyn Display| {
        let before = text.bytes().take(span.map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        format!("line {line}: {problem}")
    };
    let file: File<Spanned<Accept>> =
        toml::from_str(text).map_err(|error| at(error.span(), &error.message()))?;
    if file.accept.is_empty() {
        return Err("it accepts nothing; add an [[accept]] table".into());
    }
    let expectations = file.accept.into_iter().map(|accept| {
        let span = Some(accept.span());
        (accept.into_inner().expectation()).map_err(|problem| at(span, &problem))
    });
    Policy::new(expectations.collect::<Result<_, _>>()?).map_err(|error| error.to_string())
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<A> {
    version: Option<Version>,
    #[serde(default = "Vec::new")]
    accept: Vec<A>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        (number == u32::from(Self))
            .then_some(Self)
            .ok_or("this lurkt reads policies of version 1; upgrade it")
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accept {
    kind: Kind,
    measurement: Option<Digests>,
    signer: Option<Digests>,
    product: Option<u16>,
    min_version: Option<u32>,
    allow_debug: Option<bool>,
    allow_tcb: Option<Vec<Tcb>>,
    min_platform: Option<Vec<u8>>,
    max_age: Option<u32>,
    pcrs: Option<Registers>,
    rtmrs: Option<Registers>,
}

type Registers = BTreeMap<String, Digest>;

impl Accept {
    /// Leaves out whatever is the default.
    fn of(it: &Expectation) -> Self {
        let digests = |all: &[Vec<u8>]| (!all.is_empty()).then(|| Digests(all.to_vec()));
        let registers = |kind| {
            let entry =
                |(index, value): (&u8, &Vec<u8>)| (index.to_string(), Digest(value.clone()));
            (it.kind == kind && !it.registers.is_empty())
                .then(|| it.registers.iter().map(entry).collect())
        };
        Self {
            kind: it.kind,
            measurement: digests(&it.measurements),
            signer: digests(&it.signers),
            product: it.product,
            min_version: it.min_version,
            allow_debug: it.allow_debug.then_some(true),
            allow_tcb: Some(it.allow_tcb.clone()).filter(|all| !all.is_empty()),
            min_platform: Some(it.min_platform.clone()).filter(|all| !all.is_empty()),
            max_age: Some(it.max_age).filter(|age| *age != Expectation::DEFAULT_MAX_AGE),
            pcrs: registers(Kind::Tpm),
            rtmrs: registers(Kind::Tdx),
        }
    }

    fn expectation(self) -> Result<Expectation, String> {
        let named = match (self.kind, self.pcrs, self.rtmrs) {
            (Kind::Tpm, named, None) | (Kind::Tdx, None, named) => named.unwrap_or_default(),
            (_, None, None) => Registers::new(),
            _ => return Err("only tpm has `pcrs`, and only tdx has `rtmrs`".into()),
        };
        let mut registers = BTreeMap::new();
        for (name, value) in named {
            let index = name.parse::<u8>();
            let index = index.map_err(|_| format!("{name:?} is not a register's number"))?;
            if registers.insert(index, value.0).is_some() {
                return Err(format!("register {index} has two values; remove one"));
            }
        }
        let expectation = Expectation {
            kind: self.kind,
            measurements: self.measurement.map(|all| all.0).unwrap_or_default(),
            signers: self.signer.map(|all| all.0).unwrap_or_default(),
            product: self.product,
            min_version: self.min_version,
            registers,
            allow_debug: self.allow_debug.unwrap_or(false),
            allow_tcb: self.allow_tcb.unwrap_or_default(),
            min_platform: self.min_platform.unwrap_or_default(),
            max_age: self.max_age.unwrap_or(Expectation::DEFAULT_MAX_AGE),
        };
        Policy::new(vec![expectation.clone()]).map_err(|error| error.to_string())?;
        Ok(expectation)
    }
}

/// Hexadecimal digits, perhaps after `0x` as `tpm2_pcrread` prints them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Digest(Vec<u8>);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let bytes = hex::decode(text.strip_prefix("0x").unwrap_or(text));
        (bytes.map(Self))
            .map_err(|_| "write an even number of hexadecimal digits, and nothing else")
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        hex::encode(digest.0)
    }
}

/// One digest, or a list. An empty list is refused, since it would accept any value.
struct Digests(Vec<Vec<u8>>);

impl Serialize for Digests {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [one] => output.serialize_str(&hex::encode(one)),
            many => output.collect_seq(many.iter().map(hex::encode)),
        }
    }
}

impl<'de> Deserialize<'de> for Digests {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let values = match toml::Value::deserialize(input)? {
            toml::Value::Array(values) => values,
            one => vec![one],
        };
        if values.is_empty() {
            return Err(D::Error::custom("the list is empty; add a value to it"));
        }
        let digest = |value| match value {
            toml::Value::String(text) => Digest::try_from(text).map(|digest| digest.0),
            _ => Err("write hexadecimal digits in quotes, or a list of them"),
        };
        let digests = values.into_iter().map(digest).collect::<Result<_, _>>();
        digests.map(Self).map_err(D::Error::custom)
    }
}
