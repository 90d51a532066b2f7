//! The paper's own figures, and the targets that follow from them.

use lurkt::KeyKind;

use crate::Suite;

pub(super) struct Published {
    /// Native OpenSSL's handshakes per second (Table II).
    pub(super) native_rate: u32,
    /// The worst overhead of a full handshake, where the text of VI-B gives one.
    pub(super) worst: Option<&'static str>,
    /// The most overhead that lurkt aims for, in percent.
    pub(super) target: f64,
    /// The HTTPS overhead in percent for each size of body (Table IV a).
    pub(super) https: Option<[f64; 5]>,
}

impl Published {
    pub(super) fn of(suite: Suite) -> Self {
        const SLOW: Option<&str> = Some("up to 10%");
        let (native_rate, worst, target, https) = match suite.key {
            KeyKind::Rsa2048 => (1715, None, 5.0, Some([16.0, 17.7, 8.9, 7.9, 0.0])),
            KeyKind::Rsa3072 => (316, SLOW, 5.0, None),
            KeyKind::Rsa4096 => (243, SLOW, 5.0, Some([7.4, 8.7, 7.2, 8.6, 0.0])),
            KeyKind::P256 => (5251, Some("39.7%"), 19.0, Some([5.0, 4.0, 4.2, 10.8, 0.0])),
            KeyKind::P384 => (496, SLOW, 5.0, Some([5.7, 8.1, 0.8, -3.0, 0.0])),
            KeyKind::Ed25519 => (6113, Some("33%"), 16.0, Some([10.9, 13.9, 3.4, 3.4, 0.1])),
            KeyKind::Ed448 => (1251, SLOW, 5.0, Some([0.0, 0.0, 0.0, 2.9, 0.0])),
        };
        Self {
            native_rate,
            worst,
            target,
            https,
        }
    }
}

/// One transition to an enclave and back, in µs: 8,200 to 17,000 cycles (V) at 3.6 GHz (VI-A).
pub(super) const TRANSITION: [f64; 2] = [8_200.0 / 3_600.0, 17_000.0 / 3_600.0];
