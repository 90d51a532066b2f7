//! The EMSA-PSS encoding (RFC 8017, 9.1.1), from AWS-LC. aws-lc-rs does not expose it.

use core::ptr::{self, NonNull};

use aws_lc_sys as sys;

/// The hash of a PSS signature. MGF1 uses the same, and the salt is as long (RFC 8446, 4.2.3).
#[derive(Clone, Copy, Debug)]
pub enum Hash {
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
}

/// A public key, from which AWS-LC takes the size of an encoding.
pub(crate) struct Encoder(NonNull<sys::RSA>);

// SAFETY: the key is owned, and belongs to no thread.
unsafe impl Send for Encoder {}
// SAFETY: the key is only read until it is dropped.
unsafe impl Sync for Encoder {}

impl Encoder {
    /// Takes a DER `RSAPublicKey`.
    pub(crate) fn new(der: &[u8]) -> Option<Self> {
        // SAFETY: the pointer and length are a slice's.
        NonNull::new(unsafe { sys::RSA_public_key_from_bytes(der.as_ptr(), der.len()) }).map(Self)
    }

    /// Hashes and encodes `message` with a new salt, into as many bytes as the modulus has.
    pub(crate) fn encode(&self, hash: Hash, message: &[u8], encoded: &mut [u8]) -> Option<()> {
        let (key, mut digest) = (self.0.as_ptr(), [0; 64]);
        // SAFETY: the key is live, `digest` fits every hash, `encoded` is checked to be as long as
        // the output, and the length of the digest and the engine are optional.
        let done = unsafe {
            let hash = match hash {
                Hash::Sha256 => sys::EVP_sha256(),
                Hash::Sha384 => sys::EVP_sha384(),
                Hash::Sha512 => sys::EVP_sha512(),
            };
            let (data, len, digest) = (message.as_ptr().cast(), message.len(), digest.as_mut_ptr());
            let out = encoded.as_mut_ptr();
            sys::RSA_size(key) as usize == encoded.len()
                && sys::EVP_Digest(data, len, digest, ptr::null_mut(), hash, ptr::null_mut()) == 1
                && sys::RSA_padding_add_PKCS1_PSS_mgf1(key, out, digest, hash, hash, SALT_AS_DIGEST)
                    == 1
        };
        done.then_some(())
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: the key is owned, and is not used again.
        unsafe { sys::RSA_free(self.0.as_ptr()) }
    }
}

/// Sets up the generator of the salts, which opens files. It is not aws-lc-rs's own if Cargo has
/// chosen two versions of aws-lc-sys.
pub(crate) fn prepare() {
    // SAFETY: the pointer is to one live byte.
    unsafe { sys::RAND_bytes(&mut 0, 1) };
}

const SALT_AS_DIGEST: i32 = -1;
