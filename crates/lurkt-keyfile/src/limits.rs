//! How much work an encrypted file may ask for.

/// The most iterations of PBKDF2 and PKCS#12 key derivation, summed over a file.
///
/// The worst case is 3DES with a passphrase that has two encodings, at six hashes an iteration.
pub const MAX_KDF_ITERATIONS: u64 = 10_000_000;

/// The most scrypt memory in bytes, as 128 × N × r × p summed over a file: 256 MiB.
///
/// Counting `p` bounds the time too. With a tiny N, the peak allocation is twice this.
pub const MAX_SCRYPT_MEMORY: u64 = 256 << 20;
