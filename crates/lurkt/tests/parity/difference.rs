//! The differences that docs/rustls.md lists, each drawn as narrowly as it can be.

use lurkt::{AcceptError, CallError, Mode, Refusal};
use rustls::{
    AlertDescription::*,
    Error::PeerMisbehaved,
    NamedGroup::{self, X25519, X25519MLKEM768, secp256r1, secp384r1},
    PeerIncompatible::NoSignatureSchemesInCommon,
    PeerMisbehaved::{IncorrectBinder, InvalidKeyShare},
};

use crate::{
    answer::{Answer, End},
    generate::Case,
    site::{Site, Way},
};

#[derive(Debug)]
pub(crate) enum Difference {
    GroupChangedOnRetry,
    StrictParsing,
    TicketDeclined,
    ResumptionWithoutScheme,
    FirstOfTwoFaults,
    Tls12AlertOfPlainConfig,
    AlertWhereRustlsHasNone,
}

impl Difference {
    pub(crate) fn explain(
        site: &Site,
        way: Way,
        case: &Case,
        stock: &Answer,
        ours: &Answer,
    ) -> Option<Self> {
        if stock.retry != ours.retry {
            return None;
        }
        let acceptor = way == Way::Acceptor;
        let changed = matches!(&ours.seen.groups[..], [first, second] if preferred(first) != preferred(second));
        let resumes = matches!(&stock.end, End::Flight(flight) if flight.psk.is_some());
        let bad_binder = matches!(
            stock.error,
            AcceptError::Tls(PeerMisbehaved(IncorrectBinder))
        );
        let bad_share = matches!(
            stock.error,
            AcceptError::Tls(PeerMisbehaved(InvalidKeyShare))
        );
        let no_scheme = matches!(&ours.error, AcceptError::Tls(error) if *error == NoSignatureSchemesInCommon.into());
        let unparsed = matches!(
            refusal(&ours.error),
            Some(Refusal::MalformedHello | Refusal::RepeatedShare)
        );
        let declinable = case.offer.as_ref().is_some_and(|offer| {
            let without_exchange = case.hello.extensions.contains(&(45, vec![1, 0]));
            (offer.index > 0 && site.mode != Mode::Keyless)
                || offer
                    .false_binder
                    .is_some_and(|len| len > 48 || without_exchange)
        });

        Some(match &ours.end {
            End::Alert(IllegalParameter) if changed => Self::GroupChangedOnRetry,
            End::Alert(DecodeError | IllegalParameter) | End::Silence
                if unparsed && (case.damaged || ours.retry.is_some()) =>
            {
                Self::StrictParsing
            }
            End::Flight(flight)
                if acceptor && declinable && flight.psk.is_none() && (resumes || bad_binder) =>
            {
                Self::TicketDeclined
            }
            End::Alert(HandshakeFailure) if acceptor && resumes && no_scheme => {
                Self::ResumptionWithoutScheme
            }
            End::Alert(HandshakeFailure | NoApplicationProtocol | IllegalParameter)
                if acceptor && (bad_binder || bad_share) =>
            {
                Self::FirstOfTwoFaults
            }
            End::Alert(HandshakeFailure)
                if !acceptor && !site.tls12 && stock.end == End::Alert(ProtocolVersion) =>
            {
                Self::Tls12AlertOfPlainConfig
            }
            End::Alert(InternalError)
                if acceptor
                    && stock.end == End::Silence
                    && stock.error.to_string() == ours.error.to_string() =>
            {
                Self::AlertWhereRustlsHasNone
            }
            _ => return None,
        })
    }
}

/// Whether rustls's ranking would take P-384 where the documented preference does not.
pub(crate) fn passes_over_p384(stock: &Answer) -> bool {
    stock.seen.groups.first().is_some_and(|groups| {
        groups.contains(&secp384r1) && matches!(preferred(groups), Some(X25519 | secp256r1))
    })
}

/// The post-quantum group, or else the client's first choice.
fn preferred(groups: &[NamedGroup]) -> Option<NamedGroup> {
    let first = |among: &[NamedGroup]| groups.iter().copied().find(|group| among.contains(group));
    first(&[X25519MLKEM768]).or(first(&[X25519, secp256r1, secp384r1]))
}

fn refusal(error: &AcceptError) -> Option<Refusal> {
    match error {
        AcceptError::Service(CallError::Refused(refusal)) => Some(*refusal),
        AcceptError::Tls(rustls::Error::Other(other)) => refusal(other.0.downcast_ref()?),
        _ => None,
    }
}
