//! The paper's Table II.

use lurkt::KeyKind;
use rustls::NamedGroup;

/// A type of key and a key exchange group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite {
    /// The name in reports.
    pub name: &'static str,
    /// The type of the server's key.
    pub key: KeyKind,
    /// The only group that the client offers.
    pub group: NamedGroup,
}

impl Suite {
    /// A P-256 key with the group P-256.
    pub const P256: Self = Self::new("P-256", KeyKind::P256, NamedGroup::secp256r1);

    /// The suites of the paper's Table II, under its names. Ed448 needs the feature `curve448`.
    pub const TABLE_II: &[Self] = &[
        Self::new("RSA-2048", KeyKind::Rsa2048, NamedGroup::secp256r1),
        Self::new("RSA-3072", KeyKind::Rsa3072, NamedGroup::secp256r1),
        Self::new("RSA-4096", KeyKind::Rsa4096, NamedGroup::secp384r1),
        Self::P256,
        Self::new("P-384", KeyKind::P384, NamedGroup::secp384r1),
        Self::new("Ed25519", KeyKind::Ed25519, NamedGroup::X25519),
        #[cfg(feature = "curve448")]
        Self::new("Ed448", KeyKind::Ed448, NamedGroup::X448),
    ];

    const fn new(name: &'static str, key: KeyKind, group: NamedGroup) -> Self {
        Self { name, key, group }
    }
}
