//! The algorithms and modes that the Service knows. Anything else fails to decode.

use ring::{digest, hmac};
use serde::{Deserialize, Serialize};

/// Defines an enum whose variants are TLS code points.
macro_rules! code_points {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            /// Every value, most preferred first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The code point in TLS.
            pub fn code(self) -> u16 {
                match self { $(Self::$variant => $code,)* }
            }

            /// The value with this code point, if the Service knows it.
            pub fn from_code(code: u16) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.code() == code)
            }
        }
    };
}

/// Defines an enum whose variants people name in flags and files.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $text)] $variant,)* }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)* })
            }
        }

        impl core::str::FromStr for $name {
            type Err = $crate::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err($crate::UnknownName(concat!($(" ", $text),*))),
                }
            }
        }
    };
}

code_points! {
    /// A TLS 1.3 cipher suite.
    Suite {
        /// `TLS_AES_128_GCM_SHA256`
        Aes128Gcm = 0x1301,
        /// `TLS_AES_256_GCM_SHA384`
        Aes256Gcm = 0x1302,
        /// `TLS_CHACHA20_POLY1305_SHA256`
        ChaCha20Poly1305 = 0x1303,
    }
}

impl Suite {
    /// The HMAC of the suite's key schedule.
    pub fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Aes256Gcm => hmac::HMAC_SHA384,
            Self::Aes128Gcm | Self::ChaCha20Poly1305 => hmac::HMAC_SHA256,
        }
    }

    /// The hash of the suite's transcript.
    pub fn hash(self) -> &'static digest::Algorithm {
        self.hmac().digest_algorithm()
    }
}

code_points! {
    /// A key exchange group.
    Group {
        /// The post-quantum hybrid of X25519 and ML-KEM-768.
        X25519MlKem768 = 0x11ec,
        /// X25519.
        X25519 = 0x001d,
        /// NIST P-256.
        P256 = 0x0017,
        /// NIST P-384.
        P384 = 0x0018,
        /// X448, in builds with the `curve448` feature.
        X448 = 0x001e,
    }
}

impl Group {
    /// The length of a server's key share.
    pub fn server_share_len(self) -> usize {
        match self {
            Self::X25519MlKem768 => 1088 + 32,
            Self::X25519 => 32,
            Self::P256 => 65,
            Self::P384 => 97,
            Self::X448 => 56,
        }
    }
}

code_points! {
    /// A signature scheme.
    Scheme {
        /// ECDSA on P-256 with SHA-256.
        EcdsaP256 = 0x0403,
        /// ECDSA on P-384 with SHA-384.
        EcdsaP384 = 0x0503,
        /// Ed25519.
        Ed25519 = 0x0807,
        /// Ed448.
        Ed448 = 0x0808,
        /// RSA-PSS with SHA-512.
        RsaPssSha512 = 0x0806,
        /// RSA-PSS with SHA-384.
        RsaPssSha384 = 0x0805,
        /// RSA-PSS with SHA-256.
        RsaPssSha256 = 0x0804,
        /// RSA PKCS#1 v1.5 with SHA-256, which TLS 1.3 forbids in a handshake.
        RsaPkcs1Sha256 = 0x0401,
    }
}

named! {
    /// The type and size of a private key.
    KeyKind {
        /// ECDSA on NIST P-256.
        P256 = "p256",
        /// ECDSA on NIST P-384.
        P384 = "p384",
        /// Ed25519.
        Ed25519 = "ed25519",
        /// Ed448, in builds with the `curve448` feature.
        Ed448 = "ed448",
        /// RSA with 2048 bits.
        Rsa2048 = "rsa2048",
        /// RSA with 3072 bits.
        Rsa3072 = "rsa3072",
        /// RSA with 4096 bits.
        Rsa4096 = "rsa4096",
    }
}

impl KeyKind {
    /// The schemes with which such a key signs a TLS 1.3 handshake, in rustls's order.
    pub fn schemes(self) -> &'static [Scheme] {
        match self {
            Self::P256 => &[Scheme::EcdsaP256],
            Self::P384 => &[Scheme::EcdsaP384],
            Self::Ed25519 => &[Scheme::Ed25519],
            Self::Ed448 => &[Scheme::Ed448],
            Self::Rsa2048 | Self::Rsa3072 | Self::Rsa4096 => &[
                Scheme::RsaPssSha512,
                Scheme::RsaPssSha384,
                Scheme::RsaPssSha256,
            ],
        }
    }

    /// The scheme with which such a key signs a certificate, a request for one, or for an older
    /// client a TLS 1.2 handshake.
    pub fn x509_scheme(self) -> Scheme {
        match self.schemes() {
            [only] => *only,
            _ => Scheme::RsaPkcs1Sha256,
        }
    }
}

named! {
    /// How much of a handshake the Service keeps from the Engine. It is set with the key.
    #[derive(Default)]
    Mode {
        /// The Service makes the ephemeral key, runs the key schedule and keeps the PSKs.
        #[default]
        Active = "active",
        /// The Engine makes the ephemeral key, so it could compute every secret but the private key.
        Passive = "passive",
        /// The Service only signs. The Engine does the rest, resumption included.
        Keyless = "keyless",
    }
}

/// Text that names no [`Mode`] or [`KeyKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of:{0}")]
pub struct UnknownName(pub(crate) &'static str);
