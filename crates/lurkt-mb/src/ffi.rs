//! The library's functions, from the headers of crypto_mb 2.3.
//!
//! Every array has a pointer for each lane. A number is either big-endian bytes or little-endian
//! 64-bit limbs, always at its full width. No pointer is kept after a call.

use core::ffi::{c_int, c_void};

use crate::LANES;

pub(crate) type In<T> = [*const T; LANES];
pub(crate) type Out<T> = [*mut T; LANES];

/// Four bits for each lane, all clear for success.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Status(u32);

impl Status {
    pub(crate) fn ok(self, lane: usize) -> bool {
        (self.0 >> (4 * lane)) & 0xf == 0
    }
}

/// Takes `x`, `y`, no `z` for affine coordinates, the scalar, and no buffer.
pub(crate) type PublicKey =
    unsafe extern "C" fn(&Out<u64>, &Out<u64>, Option<&Out<u64>>, &In<u64>, *mut u8) -> Status;

/// Takes the secret, the scalar, `x`, `y`, no `z` for affine coordinates, and no buffer.
pub(crate) type Ecdh = unsafe extern "C" fn(
    &Out<u8>,
    &In<u64>,
    &In<u64>,
    &In<u64>,
    Option<&In<u64>>,
    *mut u8,
) -> Status;

/// Takes `r`, `s`, the digest, the nonce, the key, and no buffer.
pub(crate) type Ecdsa =
    unsafe extern "C" fn(&Out<u8>, &Out<u8>, &In<u8>, &In<u64>, &In<u64>, *mut u8) -> Status;

/// Declares one curve's functions.
macro_rules! curve {
    ($public_key:ident, $ecdh:ident, $ecdsa:ident) => {
        unsafe extern "C" {
            pub(crate) fn $public_key(
                x: &Out<u64>,
                y: &Out<u64>,
                z: Option<&Out<u64>>,
                scalar: &In<u64>,
                buffer: *mut u8,
            ) -> Status;
            pub(crate) fn $ecdh(
                secret: &Out<u8>,
                scalar: &In<u64>,
                x: &In<u64>,
                y: &In<u64>,
                z: Option<&In<u64>>,
                buffer: *mut u8,
            ) -> Status;
            pub(crate) fn $ecdsa(
                r: &Out<u8>,
                s: &Out<u8>,
                digest: &In<u8>,
                nonce: &In<u64>,
                key: &In<u64>,
                buffer: *mut u8,
            ) -> Status;
        }
    };
}

curve!(
    mbx_nistp256_ecpublic_key_mb8,
    mbx_nistp256_ecdh_mb8,
    mbx_nistp256_ecdsa_sign_mb8
);
curve!(
    mbx_nistp384_ecpublic_key_mb8,
    mbx_nistp384_ecdh_mb8,
    mbx_nistp384_ecdsa_sign_mb8
);

unsafe extern "C" {
    pub(crate) safe fn mbx_get_cpu_features() -> u64;

    pub(crate) fn mbx_x25519_public_key_mb8(public: &Out<u8>, private: &In<u8>) -> Status;
    pub(crate) fn mbx_x25519_mb8(secret: &Out<u8>, private: &In<u8>, peer: &In<u8>) -> Status;

    pub(crate) fn mbx_ed25519_sign_mb8(
        r: &Out<u8>,
        s: &Out<u8>,
        message: &In<u8>,
        len: &[u32; LANES],
        seed: &In<u8>,
        public: &In<u8>,
    ) -> Status;

    pub(crate) fn mbx_RSA_private_crt_Method(bits: c_int) -> *const c_void;
    pub(crate) fn mbx_RSA_pub65537_Method(bits: c_int) -> *const c_void;
    pub(crate) fn mbx_RSA_Method_BufSize(method: *const c_void) -> c_int;
    pub(crate) fn mbx_rsa_private_crt_mb8(
        from: &In<u8>,
        to: &Out<u8>,
        p: &In<u64>,
        q: &In<u64>,
        dp: &In<u64>,
        dq: &In<u64>,
        q_inverse: &In<u64>,
        bits: c_int,
        method: *const c_void,
        buffer: *mut u8,
    ) -> Status;
    pub(crate) fn mbx_rsa_public_mb8(
        from: &In<u8>,
        to: &Out<u8>,
        n: &In<u64>,
        bits: c_int,
        method: *const c_void,
        buffer: *mut u8,
    ) -> Status;
}

/// `MBX_AVX512_GENERAL_ISA`: BMI2, and AVX-512 F, BW, DQ, IFMA and VBMI2 enabled by the system.
pub(crate) const AVX512_IFMA: u64 = 0xa3_0310_0000;
