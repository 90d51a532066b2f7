//! Quotes of Intel SGX and TDX, verified by `dcap-qvl` up to Intel's root.
//!
//! That library does not index, unwrap or overflow. A length in a quote makes it allocate at most
//! 1 MiB, once, before it finds that the quote is shorter.

use alloc::{format, string::String, vec::Vec};

pub use dcap_qvl::QuoteCollateralV3 as Collateral;
use dcap_qvl::{
    QuotePolicy, TcbStatus,
    quote::{EnclaveReport, TDReport10},
    verify::QuoteVerifier,
};
use ring::digest;

use crate::{Claim, Kind, Measured, Quote, Refused, Tcb};

const VERSION: u8 = 1;

/// An issuer's chain, the JSON that it signed, and the signature.
type Document = (String, String, Vec<u8>);

/// A quote's support: the version, the root's and the PCK issuer's revocation lists, the TCB
/// information, the quoting enclave's identity, and the PCK chain if the quote has none.
type Support = (u8, Vec<u8>, Vec<u8>, Document, Document, Option<String>);

impl Quote {
    /// An SGX or TDX quote, with Intel's collateral for its platform.
    pub fn dcap(kind: Kind, body: Vec<u8>, from: Collateral) -> Self {
        let support: Support = (
            VERSION,
            from.root_ca_crl,
            from.pck_crl,
            (
                from.tcb_info_issuer_chain,
                from.tcb_info,
                from.tcb_info_signature,
            ),
            (
                from.qe_identity_issuer_chain,
                from.qe_identity,
                from.qe_identity_signature,
            ),
            from.pck_certificate_chain,
        );
        let support = crate::encode(&support);
        Self {
            kind,
            body,
            support,
        }
    }
}

fn collateral(support: &[u8]) -> Option<Collateral> {
    let (version, root_ca_crl, pck_crl, tcb, qe, pck_certificate_chain): Support =
        crate::decode(support)?;
    (version == VERSION).then_some(Collateral {
        // The list is checked against the PCK chain itself.
        pck_crl_issuer_chain: String::new(),
        root_ca_crl,
        pck_crl,
        tcb_info_issuer_chain: tcb.0,
        tcb_info: tcb.1,
        tcb_info_signature: tcb.2,
        qe_identity_issuer_chain: qe.0,
        qe_identity: qe.1,
        qe_identity_signature: qe.2,
        pck_certificate_chain,
    })
}

pub(crate) fn verify(quote: &Quote, now: u64) -> Result<(Measured, [u8; 64]), Refused> {
    let collateral = collateral(&quote.support)
        .ok_or_else(|| Claim::Malformed.because("its collateral does not parse"))?;
    // Debugging and the TCB status are for our own policy to judge.
    let claims = (QuoteVerifier::new_prod().allow_debug(true))
        .verify_with_policy(&quote.body, collateral, now, &QuotePolicy::claims_only(now))
        .map_err(|error| explain(&format!("{error:#}")))?;
    let (mut measured, data) = match (quote.kind, claims.report.as_sgx(), claims.report.as_td10()) {
        (Kind::Sgx, Some(report), _) => (enclave(report), report.report_data),
        (Kind::Tdx, _, Some(report)) => (domain(report), report.report_data),
        (kind, ..) => return Err(Claim::Malformed.because(format_args!("it is no {kind} quote"))),
    };
    measured.tcb = Some(worst([claims.tcb.status, claims.qe.tcb_level.tcb_status])?);
    measured.expires = Some(claims.earliest_expiration_date);
    Ok((measured, data))
}

pub(crate) fn enclave(report: &EnclaveReport) -> Measured {
    const DEBUG: u8 = 0x02;
    Measured {
        measurement: report.mr_enclave.to_vec(),
        signer: Some(report.mr_signer.to_vec()),
        product: Some(report.isv_prod_id),
        version: Some(report.isv_svn.into()),
        debug: report.attributes[0] & DEBUG != 0,
        ..Measured::default()
    }
}

/// MRTD covers only the firmware. RTMR 0 to 2 hold what that booted, and RTMR 3 is the guest's own.
pub(crate) fn domain(report: &TDReport10) -> Measured {
    let boot = [report.mr_td, report.rt_mr0, report.rt_mr1, report.rt_mr2];
    let registers = [report.rt_mr0, report.rt_mr1, report.rt_mr2, report.rt_mr3];
    Measured {
        measurement: digest::digest(&digest::SHA384, boot.as_flattened())
            .as_ref()
            .to_vec(),
        registers: (0..).zip(registers.map(Vec::from)).collect(),
        // Each bit of this byte lets the host debug or profile the guest.
        debug: report.td_attributes[0] != 0,
        ..Measured::default()
    }
}

/// The status that has every fault of the given ones.
pub(crate) fn worst(statuses: [TcbStatus; 2]) -> Result<Tcb, Refused> {
    use TcbStatus::*;
    let (mut old, mut configure, mut harden) = (false, false, false);
    for status in statuses {
        match status {
            UpToDate => {}
            SWHardeningNeeded => harden = true,
            ConfigurationNeeded => configure = true,
            ConfigurationAndSWHardeningNeeded => (configure, harden) = (true, true),
            // A guest that should be launched again has run on outdated firmware.
            OutOfDate | TDRelaunchAdvised => old = true,
            OutOfDateConfigurationNeeded | TDRelaunchAdvisedConfigurationNeeded => {
                (old, configure) = (true, true);
            }
            Revoked => return Err(Claim::Quote.because(REVOKED)),
        }
    }
    Ok(match (old, configure, harden) {
        (true, true, _) => Tcb::OutOfDateConfigurationNeeded,
        (true, false, _) => Tcb::OutOfDate,
        (false, true, true) => Tcb::ConfigurationAndSwHardeningNeeded,
        (false, true, false) => Tcb::ConfigurationNeeded,
        (false, false, true) => Tcb::SwHardeningNeeded,
        (false, false, false) => Tcb::UpToDate,
    })
}

const REVOKED: &str = "Intel has revoked the platform or a certificate";

/// The library's errors are text that may quote the peer, so they only choose among our own.
fn explain(error: &str) -> Refused {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
    let (claim, detail) = match () {
        () if says(&["decode quote"]) => (Claim::Malformed, "it is no DCAP quote"),
        () if says(&["expired", "Expired"]) => (Claim::Age, "its collateral has expired"),
        () if says(&["in the future", "NotValidYet"]) => (
            Claim::Age,
            "its collateral is not valid yet; check the clock",
        ),
        () if says(&["Revoked"]) => (Claim::Quote, REVOKED),
        () if says(&["Fmspc mismatch", "TCB info in the collateral", "id/version"]) => {
            (Claim::Quote, "its collateral is for another platform")
        }
        () if says(&["No matching TCB level", "below minimum"]) => (
            Claim::Quote,
            "the platform is older than any that Intel rates",
        ),
        () if says(&[
            "migration",
            "SERVTD",
            "service TD",
            "SEPT_VE",
            "TD attributes",
        ]) =>
        {
            (
                Claim::Quote,
                "the guest is migratable, or has a service TD or unsafe attributes",
            )
        }
        () => (
            Claim::Quote,
            "a signature, certificate or identity is not Intel's",
        ),
    };
    claim.because(detail)
}
