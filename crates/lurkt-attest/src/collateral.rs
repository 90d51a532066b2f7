//! Intel's collateral: its signed ratings of platforms, and its revocation lists.

use std::path::{Path, PathBuf};

use der::{Reader, SliceReader};
use lurkt_evidence::{Collateral, Kind, Quote};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    RootError,
    file::{about, read},
    intel::Library,
    quoting::checked,
};

/// Where the collateral for an SGX or TDX quote comes from. It lasts about 30 days, and is taken
/// anew for each quote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CollateralSource {
    /// Intel's verification library, which asks the service in `/etc/sgx_default_qcnl.conf`. The
    /// default is `libsgx_dcap_quoteverify.so.1`, on the loader's path.
    Library(PathBuf),
    /// A [`Collateral`] in JSON, for a machine that reaches no such service.
    ///
    /// The `dcap-qvl` crate's `CollateralClient` fetches one for any quote from the machine. Or
    /// make one from Intel's Provisioning Certification Service, as an object with these strings:
    ///
    /// - `tcb_info` and `qe_identity`: the `tcbInfo` and `enclaveIdentity` objects of its `tcb`
    ///   and `qe/identity` answers, byte for byte.
    /// - `tcb_info_signature` and `qe_identity_signature`: the `signature` of each.
    /// - `root_ca_crl` and `pck_crl`: the revocation lists, as DER in hexadecimal.
    /// - `tcb_info_issuer_chain`, `qe_identity_issuer_chain` and `pck_crl_issuer_chain`: the PEM
    ///   in those answers' headers.
    File(PathBuf),
}

impl Default for CollateralSource {
    fn default() -> Self {
        Self::Library("libsgx_dcap_quoteverify.so.1".into())
    }
}

impl CollateralSource {
    /// Adds collateral to a quote's body, and verifies the whole.
    pub(crate) fn complete(
        &self,
        kind: Kind,
        body: Vec<u8>,
        report_data: &[u8; 64],
        at: Option<u64>,
    ) -> Result<Quote, RootError> {
        let (path, collateral) = match self {
            Self::File(path) => (path, from_file(path)?),
            Self::Library(path) => {
                let package = "libsgx-dcap-quote-verify, or name a file of collateral";
                let parts = Library::open(path, package)?.collateral(&body)?;
                let unread = || about(path, "its collateral does not parse");
                (path, from_parts(parts).ok_or_else(unread)?)
            }
        };
        let advice = format!("the collateral is from {}", path.display());
        checked(
            Quote::dcap(kind, body, collateral),
            report_data,
            at,
            &advice,
        )
    }
}

fn from_file(path: &Path) -> Result<Collateral, RootError> {
    let json = read(path)?;
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json)).map_err(
        |error| {
            about(
                path,
                format_args!("expected collateral as JSON in UTF-8: {error}"),
            )
        },
    )
}

fn from_parts(parts: [Vec<u8>; 7]) -> Option<Collateral> {
    let [crl_chain, root_crl, pck_crl, tcb_chain, tcb, qe_chain, qe] = &parts;
    let (tcb_info, tcb_info_signature) = signed(tcb)?;
    let (qe_identity, qe_identity_signature) = signed(qe)?;
    Some(Collateral {
        pck_crl_issuer_chain: text(crl_chain)?.into(),
        root_ca_crl: revocation_list(root_crl)?,
        pck_crl: revocation_list(pck_crl)?,
        tcb_info_issuer_chain: text(tcb_chain)?.into(),
        tcb_info,
        tcb_info_signature,
        qe_identity_issuer_chain: text(qe_chain)?.into(),
        qe_identity,
        qe_identity_signature,
        pck_certificate_chain: None,
    })
}

/// The library counts a string's terminator in its length.
fn text(part: &[u8]) -> Option<&str> {
    Some(str::from_utf8(part).ok()?.trim_end_matches('\0'))
}

/// The bytes that are signed, and the signature.
fn signed(part: &[u8]) -> Option<(String, Vec<u8>)> {
    #[derive(Deserialize)]
    struct Signed<'a> {
        #[serde(borrow, rename = "tcbInfo", alias = "enclaveIdentity")]
        body: &'a RawValue,
        signature: &'a str,
    }
    let Signed { body, signature } = serde_json::from_str(text(part)?).ok()?;
    Some((body.get().into(), hex::decode(signature).ok()?))
}

/// It comes as DER, PEM or hexadecimal, by the versions of the library and of the service.
fn revocation_list(part: &[u8]) -> Option<Vec<u8>> {
    match part.first()? {
        0x30 => Some(SliceReader::new(part).ok()?.tlv_bytes().ok()?.to_vec()),
        b'-' => Some(pem::parse(text(part)?).ok()?.into_contents()),
        _ => hex::decode(text(part)?.trim()).ok(),
    }
}
