//! rustls's extension points. Each asks the current pass what to answer.

mod exchange;
mod hkdf;
mod key_log;
mod random;
mod resolver;
mod signer;
mod tickets;
mod transcript;

use std::sync::{Mutex, PoisonError};

use lurkt_proto::{Group, Suite};
use rustls::{
    CipherSuiteCommon, SupportedCipherSuite, Tls12CipherSuite, Tls13CipherSuite,
    crypto::{CryptoProvider, SecureRandom, SupportedKxGroup},
};

use self::{exchange::GroupHook, hkdf::HkdfHook, random::RandomHook, transcript::HashHook};
pub(crate) use self::{
    key_log::KeyLogHook,
    resolver::ResolverHook,
    signer::{HeldKey, held},
    tickets::TicketHook,
};

/// Stands for a secret that the Engine does not have. No real secret of a suite is this long.
pub(crate) const PLACEHOLDER: [u8; 64] = [0; 64];

/// Wraps `base` in the Engine's hooks, keeping the suites and groups that the Service knows.
///
/// `base` still protects the records and verifies clients. The result is for servers only.
pub fn provider(base: &CryptoProvider) -> CryptoProvider {
    let mut all = WRAPPED.lock().unwrap_or_else(PoisonError::into_inner);
    // Hooks around hooks would see every message twice.
    if all.iter().any(|known| within(base, &known.hooked)) {
        return base.clone();
    }
    if let Some(known) = all.iter().find(|known| same(&known.base, base)) {
        return CryptoProvider {
            signature_verification_algorithms: base.signature_verification_algorithms,
            key_provider: base.key_provider,
            ..known.hooked.clone()
        };
    }
    let hooked = CryptoProvider {
        cipher_suites: base
            .cipher_suites
            .iter()
            .filter_map(|suite| wrap_suite(*suite))
            .collect(),
        kx_groups: base
            .kx_groups
            .iter()
            .filter_map(|group| wrap_group(*group))
            .collect(),
        secure_random: leak(RandomHook(base.secure_random)),
        ..base.clone()
    };
    all.push(Wrapped {
        base: base.clone(),
        hooked: hooked.clone(),
    });
    hooked
}

/// The generator under a provider, if every part of the provider is hooked.
pub(crate) fn base_random(provider: &CryptoProvider) -> Option<&'static dyn SecureRandom> {
    let all = WRAPPED.lock().unwrap_or_else(PoisonError::into_inner);
    let known = all.iter().find(|known| within(provider, &known.hooked))?;
    Some(known.base.secure_random)
}

/// rustls wants `'static` hooks, so each distinct base is wrapped once and kept.
static WRAPPED: Mutex<Vec<Wrapped>> = Mutex::new(Vec::new());

struct Wrapped {
    base: CryptoProvider,
    hooked: CryptoProvider,
}

fn wrap_suite(base: SupportedCipherSuite) -> Option<SupportedCipherSuite> {
    let common = |base: &CipherSuiteCommon, suite| CipherSuiteCommon {
        hash_provider: leak(HashHook {
            base: base.hash_provider,
            suite,
        }),
        ..*base
    };
    let base = match base {
        SupportedCipherSuite::Tls13(base) => base,
        SupportedCipherSuite::Tls12(base) => {
            let common = common(&base.common, None);
            return Some(SupportedCipherSuite::Tls12(leak(Tls12CipherSuite {
                common,
                ..*base
            })));
        }
    };
    let suite = Suite::from_code(base.common.suite.into())?;
    Some(SupportedCipherSuite::Tls13(leak(Tls13CipherSuite {
        common: common(&base.common, Some(suite)),
        hkdf_provider: leak(HkdfHook {
            base: base.hkdf_provider,
            suite,
        }),
        ..*base
    })))
}

fn wrap_group(base: &'static dyn SupportedKxGroup) -> Option<&'static dyn SupportedKxGroup> {
    let group = Group::from_code(base.name().into())?;
    Some(leak(GroupHook { base, group }))
}

/// Whether the two have the very same suites, groups and generator, in the same order.
fn same(a: &CryptoProvider, b: &CryptoProvider) -> bool {
    let names = |provider: &CryptoProvider| -> Vec<_> {
        provider
            .kx_groups
            .iter()
            .map(|group| group.name())
            .collect()
    };
    within(a, b) && a.cipher_suites == b.cipher_suites && names(a) == names(b)
}

/// Whether `part` has `whole`'s generator, and only suites and groups of `whole`'s.
fn within(part: &CryptoProvider, whole: &CryptoProvider) -> bool {
    let suite = |a: &SupportedCipherSuite, b: &SupportedCipherSuite| match (*a, *b) {
        (SupportedCipherSuite::Tls13(a), SupportedCipherSuite::Tls13(b)) => std::ptr::eq(a, b),
        (SupportedCipherSuite::Tls12(a), SupportedCipherSuite::Tls12(b)) => std::ptr::eq(a, b),
        _ => false,
    };
    std::ptr::eq(part.secure_random, whole.secure_random)
        && part
            .cipher_suites
            .iter()
            .all(|a| whole.cipher_suites.iter().any(|b| suite(a, b)))
        && part
            .kx_groups
            .iter()
            .all(|a| whole.kx_groups.iter().any(|b| std::ptr::eq(*a, *b)))
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// The error of a hook that runs outside any pass.
fn unbound() -> rustls::Error {
    let advice = "this config is not bound to a Service; pass it to `service.acceptor` or `service.plain_config`";
    rustls::Error::General(advice.into())
}
