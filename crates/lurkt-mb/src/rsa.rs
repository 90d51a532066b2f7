//! RSASSA-PSS (RFC 8017, 8.1).

use alloc::{boxed::Box, vec, vec::Vec};

use zeroize::Zeroizing;

pub use crate::pss::Hash;
use crate::{
    Cpu, LANES, ffi,
    lanes::{self, inputs, outputs, spread},
    limbs,
    pss::Encoder,
};

/// A two-prime private key with exponent 65537, whose modulus has `BYTES` bytes.
pub struct Key<const BYTES: usize> {
    encoder: Encoder,
    modulus: Box<[u64]>,
    /// The numbers of [`Parts::private`], each half as wide as the modulus.
    private: Zeroizing<Box<[u64]>>,
}

/// The numbers of a key, big-endian and without leading zeros.
pub struct Parts<'a> {
    /// The modulus and the exponent again, as a DER `RSAPublicKey`.
    pub public_der: &'a [u8],
    /// The modulus.
    pub modulus: &'a [u8],
    /// The public exponent.
    pub exponent: &'a [u8],
    /// `p`, `q`, `dP`, `dQ` and `qInv`.
    pub private: [&'a [u8]; 5],
}

impl<const BYTES: usize> Key<BYTES> {
    /// Gives `None` for a key that the library cannot use: another exponent, or a modulus or
    /// prime that is not of exactly its full width. Numbers that do not agree make [`sign`] fail.
    pub fn new(parts: &Parts<'_>) -> Option<Self> {
        const { assert!(matches!(BYTES, 256 | 384 | 512)) };
        let full = |number: &[u8], len| number.len() == len && number[0] >= 0x80;
        let [p, q, ..] = parts.private;
        let fits = full(parts.modulus, BYTES) && full(p, BYTES / 2) && full(q, BYTES / 2);
        (fits && parts.exponent == [1, 0, 1]).then_some(())?;
        let mut key = Self {
            encoder: Encoder::new(parts.public_der)?,
            modulus: vec![0; 2 * Self::HALF].into(),
            private: Zeroizing::new(vec![0; 5 * Self::HALF].into()),
        };
        limbs::read(&mut key.modulus, parts.modulus)?;
        for (limbs, bytes) in key.private.chunks_mut(Self::HALF).zip(parts.private) {
            limbs::read(limbs, bytes)?;
        }
        Some(key)
    }

    /// The limbs in a prime.
    const HALF: usize = BYTES / 16;
}

/// Signs each message with its key and hash.
///
/// One faulty signature would give away the primes, so each is verified, and gives `None` if wrong.
pub fn sign<const BYTES: usize>(
    _: Cpu,
    jobs: &[(&Key<BYTES>, Hash, &[u8])],
) -> Vec<Option<Vec<u8>>> {
    lanes::run(jobs, |jobs, results| {
        let mut encoded = [[0; BYTES]; LANES];
        let mut ready = [false; LANES];
        for (lane, (key, hash, message)) in jobs.iter().enumerate() {
            ready[lane] = key
                .encoder
                .encode(*hash, message, &mut encoded[lane])
                .is_some();
        }

        let bits = 8 * BYTES as i32;
        // SAFETY: a `Key` exists only for sizes that the library has, and the methods are static.
        let (private, public, size) = unsafe {
            let private = ffi::mbx_RSA_private_crt_Method(bits);
            let public = ffi::mbx_RSA_pub65537_Method(bits);
            let size =
                ffi::mbx_RSA_Method_BufSize(private).max(ffi::mbx_RSA_Method_BufSize(public));
            (private, public, usize::try_from(size).ok()?)
        };
        // The library leaves powers modulo the primes here, and would free its own buffer unwiped.
        let mut buffer = Zeroizing::new(vec![0u64; size.div_ceil(8)].into_boxed_slice());
        let buffer = buffer.as_mut_ptr().cast();

        // Secret if there is a fault, so they stay on the stack, which is wiped.
        let [signatures, recovered] = &mut [[[0; BYTES]; LANES]; 2];
        let part = |n| {
            spread(jobs, |(key, ..)| {
                key.private[n * Key::<BYTES>::HALF..].as_ptr()
            })
        };
        // SAFETY: messages, signatures and moduli have `bits` bits and the other numbers half as
        // many. No output overlaps anything. The buffer has the size that the methods ask for,
        // which includes room to align it.
        let (signed, verified) = unsafe {
            let signed = ffi::mbx_rsa_private_crt_mb8(
                &inputs(&encoded[..jobs.len()]),
                &outputs(signatures),
                &part(0),
                &part(1),
                &part(2),
                &part(3),
                &part(4),
                bits,
                private,
                buffer,
            );
            let verified = ffi::mbx_rsa_public_mb8(
                &inputs(signatures),
                &outputs(recovered),
                &spread(jobs, |(key, ..)| key.modulus.as_ptr()),
                bits,
                public,
                buffer,
            );
            (signed, verified)
        };
        for (lane, result) in results.iter_mut().enumerate() {
            let pairs = recovered[lane].iter().zip(&encoded[lane]);
            let right = pairs.fold(0, |any, (a, b)| any | (a ^ b)) == 0;
            *result = (right && ready[lane] && signed.ok(lane) && verified.ok(lane))
                .then(|| signatures[lane].to_vec());
        }
        Some(())
    })
}
