//! X25519 (RFC 7748).

use alloc::vec::Vec;
use core::array;

use zeroize::Zeroizing;

use crate::{
    Agreed, Cpu, LANES, Random, ffi,
    lanes::{self, inputs, outputs, spread},
};

/// A peer's share that is neither of low order nor of a special shape.
pub struct Share<'a>(&'a [u8; 32]);

impl<'a> Share<'a> {
    /// Gives `None` for a wrong length, and for a share that another library must judge.
    ///
    /// This library's subtraction assumes reduced operands, and its products are not quite reduced.
    /// Random values do not meet that fault, but shares such as `p - 1` and `p - 3` do, and give a
    /// wrong secret that is not zero. Their middle bits are all alike, as are those of 0 and 1.
    pub fn new(share: &'a [u8]) -> Option<Self> {
        let share: &[u8; 32] = share.try_into().ok()?;
        let middle = u128::from_le_bytes(*share[8..].first_chunk()?);
        // The base point has such a shape too, but is known not to meet the fault.
        (!SPECIAL_MIDDLES.contains(&middle) || *share == BASE_POINT).then_some(Self(share))
    }
}

/// Answers each share with an ephemeral key of its own. An all-zero secret gives `None`.
pub fn agree(_: Cpu, peers: &[Share<'_>], random: Random<'_>) -> Vec<Option<Agreed>> {
    lanes::run(peers, |peers, results| {
        let mut private = Zeroizing::new([[0; 32]; LANES]);
        let private = &mut private[..peers.len()];
        random(private.as_flattened_mut())?;
        let (mut private, mut points) = (inputs(private), spread(peers, |peer| peer.0.as_ptr()));

        // A public key is an agreement with the base point, so spare lanes can save a call.
        let one_call = peers.len() <= HALF;
        if one_call {
            private = array::from_fn(|lane| private[lane % HALF]);
            points[HALF..].fill(BASE_POINT.as_ptr());
        }
        let mut secrets = Zeroizing::new([[0; 32]; LANES]);
        // SAFETY: every pointer is to 32 live bytes, and no output overlaps anything.
        let agreed = unsafe { ffi::mbx_x25519_mb8(&outputs(&mut secrets), &private, &points) };
        let mut public = [[0; 32]; LANES];
        let (made, offset) = if one_call {
            public[..HALF].copy_from_slice(&secrets[HALF..]);
            (agreed, HALF)
        } else {
            // SAFETY: as above.
            (
                unsafe { ffi::mbx_x25519_public_key_mb8(&outputs(&mut public), &private) },
                0,
            )
        };

        for (lane, result) in results.iter_mut().enumerate() {
            // RFC 8446, 7.4.2. The status says so too, but the headers do not promise it.
            let nonzero = secrets[lane].iter().fold(0, |any, byte| any | byte) != 0;
            *result = (nonzero && agreed.ok(lane) && made.ok(lane + offset)).then(|| Agreed {
                public: public[lane].to_vec(),
                secret: secrets[lane].to_vec().into(),
            });
        }
        Some(())
    })
}

/// Bits 64 to 191 of the special shares. The last two are those of the points of order 8.
const SPECIAL_MIDDLES: [u128; 4] = [
    0,
    u128::MAX,
    0xfdb1329ceb8d09da6ac49ff1fae35616,
    0x868e1c58c45c44045bef839c55b1d0b1,
];

const HALF: usize = LANES / 2;

static BASE_POINT: [u8; 32] = {
    let mut point = [0; 32];
    point[0] = 9;
    point
};
