//! ECDH and ECDSA on P-256 and P-384.

use alloc::{boxed::Box, vec::Vec};
use core::ptr;

use zeroize::Zeroizing;

use crate::{
    Agreed, Cpu, LANES, Random, ffi,
    lanes::{self, inputs, outputs, spread},
    limbs,
};

/// A curve: [`P256`] or [`P384`].
pub struct Curve {
    prime: &'static [u64],
    order: &'static [u64],
    public_key: ffi::PublicKey,
    ecdh: ffi::Ecdh,
    ecdsa: ffi::Ecdsa,
}

/// A pair of coordinates, which may not be on the curve.
pub struct Point {
    x: Number,
    y: Number,
}

/// An ECDSA private key.
pub struct Key(Box<Zeroizing<Number>>);

/// A digest to sign, and the key to sign it with.
pub struct Job<'a> {
    key: &'a Key,
    digest: Bytes,
}

/// An ECDSA signature.
pub struct Signature {
    parts: [Bytes; 2],
    len: usize,
}

impl Signature {
    /// `r` and `s`, big-endian and with any leading zeros.
    pub fn parts(&self) -> [&[u8]; 2] {
        self.parts.each_ref().map(|part| &part[..self.len])
    }
}

impl Curve {
    /// Reads an uncompressed point (RFC 8446, 4.2.8.2) for [`Self::agree`].
    pub fn point(&self, share: &[u8]) -> Option<Point> {
        let (x, y) = share.strip_prefix(&[4])?.split_at_checked(self.len())?;
        // The library would reduce a coordinate that is too large, and accept it.
        let coordinate = |bytes: &[u8]| {
            let mut number = Number::default();
            limbs::read(&mut number, bytes)?;
            (bytes.len() == self.len() && limbs::below(&number, self.prime)).then_some(number)
        };
        Some(Point {
            x: coordinate(x)?,
            y: coordinate(y)?,
        })
    }

    /// Reads a big-endian private scalar for [`Self::job`].
    pub fn key(&self, scalar: &[u8]) -> Option<Key> {
        let mut key = Key(Box::default());
        self.read_scalar(&mut key.0, scalar).then_some(key)
    }

    /// Pairs a key with a digest as long as the curve's order, for [`Self::sign`].
    pub fn job<'a>(&self, key: &'a Key, digest: &[u8]) -> Option<Job<'a>> {
        (digest.len() == self.len()).then(|| {
            let mut padded = [0; _];
            padded[..digest.len()].copy_from_slice(digest);
            Job {
                key,
                digest: padded,
            }
        })
    }

    /// Answers each point with an ephemeral key of its own. One that is not on the curve gives
    /// `None`.
    pub fn agree(&self, _: Cpu, peers: &[Point], random: Random<'_>) -> Vec<Option<Agreed>> {
        lanes::run(peers, |peers, results| {
            let mut private = Zeroizing::new([Number::default(); LANES]);
            let private = &mut private[..peers.len()];
            self.draw(private, random)?;
            let (mut x, mut y) = ([Number::default(); LANES], [Number::default(); LANES]);
            let mut secrets = Zeroizing::new([[0; MAX_LEN]; LANES]);
            // SAFETY: every pointer is to a live number as wide as the widest curve's, and no
            // output overlaps anything. Neither function uses its buffer.
            let (made, agreed) = unsafe {
                let (x, y) = (outputs(&mut x), outputs(&mut y));
                let made = (self.public_key)(&x, &y, None, &inputs(private), ptr::null_mut());
                let agreed = (self.ecdh)(
                    &outputs(&mut secrets),
                    &inputs(private),
                    &spread(peers, |peer| peer.x.as_ptr()),
                    &spread(peers, |peer| peer.y.as_ptr()),
                    None,
                    ptr::null_mut(),
                );
                (made, agreed)
            };
            for (lane, result) in results.iter_mut().enumerate() {
                *result = (made.ok(lane) && agreed.ok(lane)).then(|| Agreed {
                    public: self.encode(&x[lane], &y[lane]),
                    secret: secrets[lane][..self.len()].to_vec().into(),
                });
            }
            Some(())
        })
    }

    /// Signs each digest with a nonce of its own. The library refuses a digest that is zero or not
    /// below the order, as one in 2³² is for P-256; that gives `None`, as does a nonce that is
    /// out of range, which is as rare.
    pub fn sign(&self, _: Cpu, jobs: &[Job<'_>], random: Random<'_>) -> Vec<Option<Signature>> {
        lanes::run(jobs, |jobs, results| {
            let mut nonces = Zeroizing::new([Number::default(); LANES]);
            let nonces = &mut nonces[..jobs.len()];
            self.draw(nonces, random)?;
            let mut usable = [false; LANES];
            for ((nonce, job), usable) in nonces.iter_mut().zip(jobs).zip(&mut usable) {
                *usable = self.hedge(nonce, job);
            }
            let (mut r, mut s) = ([[0; MAX_LEN]; LANES], [[0; MAX_LEN]; LANES]);
            // SAFETY: every pointer is to a live number as wide as the widest curve's, and no
            // output overlaps anything. The function does not use its buffer.
            let status = unsafe {
                (self.ecdsa)(
                    &outputs(&mut r),
                    &outputs(&mut s),
                    &spread(jobs, |job| job.digest.as_ptr()),
                    &inputs(nonces),
                    &spread(jobs, |job| job.key.0.as_ptr()),
                    ptr::null_mut(),
                )
            };
            for (lane, result) in results.iter_mut().enumerate() {
                *result = (usable[lane] && status.ok(lane)).then(|| Signature {
                    parts: [r[lane], s[lane]],
                    len: self.len(),
                });
            }
            Some(())
        })
    }

    /// Draws uniform scalars by rejection (FIPS 186-5, A.2.2), nearly always with one request.
    fn draw(&self, scalars: &mut [Number], random: Random<'_>) -> Option<()> {
        let mut bytes = Zeroizing::new([0; MAX_LEN * LANES]);
        let bytes = &mut bytes[..self.len() * scalars.len()];
        random(bytes)?;
        let mut redraws = 0..MAX_REDRAWS;
        for (scalar, bytes) in scalars.iter_mut().zip(bytes.chunks_mut(self.len())) {
            while !self.read_scalar(scalar, bytes) {
                redraws.next()?;
                random(bytes)?;
            }
        }
        Some(())
    }

    /// Mixes the key and the digest into a nonce, and says whether it is still in range.
    ///
    /// A generator that repeats itself, as after a snapshot, would otherwise give the key away.
    fn hedge(&self, nonce: &mut Number, job: &Job<'_>) -> bool {
        let (len, width) = (self.len(), self.order.len());
        let mut input = Zeroizing::new([0; 3 * MAX_LEN]);
        let secrets = job.key.0[..width].iter().chain(&nonce[..width]);
        for (bytes, limb) in input.chunks_mut(8).zip(secrets) {
            bytes.copy_from_slice(&limb.to_le_bytes());
        }
        input[2 * len..3 * len].copy_from_slice(&job.digest[..len]);
        let mut hash = Zeroizing::new([0; 48]);
        // SAFETY: `input` has at least that many bytes, and `hash` is as long as the output.
        unsafe { aws_lc_sys::SHA384(input.as_ptr(), 3 * len, hash.as_mut_ptr()) };
        self.read_scalar(nonce, &hash[..len])
    }

    /// Reads a scalar, and says whether it is from 1 to the order less one.
    fn read_scalar(&self, scalar: &mut Number, bytes: &[u8]) -> bool {
        limbs::read(&mut scalar[..self.order.len()], bytes).is_some()
            && limbs::below(scalar, self.order) & !limbs::is_zero(scalar)
    }

    fn encode(&self, x: &Number, y: &Number) -> Vec<u8> {
        let mut point = Vec::with_capacity(1 + 2 * self.len());
        point.push(4);
        limbs::write(&mut point, &x[..self.prime.len()]);
        limbs::write(&mut point, &y[..self.prime.len()]);
        point
    }

    /// The bytes in a coordinate or a scalar.
    fn len(&self) -> usize {
        size_of_val(self.prime)
    }
}

/// NIST P-256.
pub static P256: Curve = Curve {
    prime: &[u64::MAX, 0xffffffff, 0, 0xffffffff00000001],
    order: &[
        0xf3b9cac2fc632551,
        0xbce6faada7179e84,
        u64::MAX,
        0xffffffff00000000,
    ],
    public_key: ffi::mbx_nistp256_ecpublic_key_mb8,
    ecdh: ffi::mbx_nistp256_ecdh_mb8,
    ecdsa: ffi::mbx_nistp256_ecdsa_sign_mb8,
};

/// NIST P-384.
pub static P384: Curve = Curve {
    prime: &[
        0xffffffff,
        0xffffffff00000000,
        0xfffffffffffffffe,
        u64::MAX,
        u64::MAX,
        u64::MAX,
    ],
    order: &[
        0xecec196accc52973,
        0x581a0db248b0a77a,
        0xc7634d81f4372ddf,
        u64::MAX,
        u64::MAX,
        u64::MAX,
    ],
    public_key: ffi::mbx_nistp384_ecpublic_key_mb8,
    ecdh: ffi::mbx_nistp384_ecdh_mb8,
    ecdsa: ffi::mbx_nistp384_ecdsa_sign_mb8,
};

type Number = [u64; MAX_LEN / 8];
type Bytes = [u8; MAX_LEN];

const MAX_LEN: usize = 48;

/// At most one draw in 2³² is rejected, so only a broken generator needs more.
const MAX_REDRAWS: usize = 16;

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::*;

    #[test]
    fn multi_buffer_draws_a_scalar_again_only_so_often() {
        for (rejected, outcome) in [(16, Some(())), (17, None)] {
            let draws = Cell::new(0);
            let random = |bytes: &mut [u8]| {
                draws.set(draws.get() + 1);
                bytes.fill((draws.get() > rejected).into());
                Some(())
            };
            assert_eq!(P256.draw(&mut [Number::default()], &random), outcome);
        }
    }
}
