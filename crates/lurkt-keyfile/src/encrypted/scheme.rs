//! Password-based encryption schemes: PBES2 and those of PKCS#12.
//!
//! The `pkcs5` crate is not used for PBES2: version 0.8 panics on a short 3DES IV and on a
//! scrypt cost of zero, refuses salts over 32 bytes, and does not wipe the key it derives.

use der::Sequence;
use der::asn1::OctetString;
use pkcs12::kdf::Pkcs12KeyType;
use pkcs12::pbe_params::{Pbes2Params, Pkcs12PbeParams};
use x509_cert::spki::AlgorithmIdentifierOwned;
use zeroize::Zeroizing;

use super::cipher::Cipher;
use super::hash::Hash;
use super::{Fault, passphrase};
use crate::{MAX_KDF_ITERATIONS, MAX_SCRYPT_MEMORY};

/// A supported scheme whose cost has been charged to a [`Budget`].
pub(super) struct Scheme {
    cipher: Cipher,
    salt: OctetString,
    kdf: Kdf,
}

enum Kdf {
    Pbkdf2 {
        hash: Hash,
        rounds: u32,
        iv: OctetString,
    },
    Scrypt {
        cost: scrypt::Params,
        iv: OctetString,
    },
    Pkcs12 {
        rounds: u32,
    },
}

impl Scheme {
    pub(super) fn parse(
        algorithm: &AlgorithmIdentifierOwned,
        budget: &mut Budget,
    ) -> Result<Self, Fault> {
        // RFC 7292 appendix C.
        let cipher = match algorithm.oid.to_string().as_str() {
            "1.2.840.113549.1.5.13" => return Self::pbes2(&parameters(algorithm)?, budget),
            "1.2.840.113549.1.12.1.1" => Cipher::Rc4(16),
            "1.2.840.113549.1.12.1.2" => Cipher::Rc4(5),
            "1.2.840.113549.1.12.1.3" => Cipher::ThreeKeyDes,
            "1.2.840.113549.1.12.1.4" => Cipher::TwoKeyDes,
            "1.2.840.113549.1.12.1.5" => Cipher::Rc2(16),
            "1.2.840.113549.1.12.1.6" => Cipher::Rc2(5),
            _ => return Err(Fault::unsupported(algorithm.oid)),
        };
        let Pkcs12PbeParams { salt, iterations } = parameters(algorithm)?;
        let kdf = Kdf::Pkcs12 {
            rounds: budget.iterate(iterations)?,
        };
        Ok(Self { cipher, salt, kdf })
    }

    /// RFC 8018 appendix A.4.
    fn pbes2(pbes2: &Pbes2Params, budget: &mut Budget) -> Result<Self, Fault> {
        let cipher = match pbes2.encryption.oid.to_string().as_str() {
            "2.16.840.1.101.3.4.1.2" => Cipher::Aes128,
            "2.16.840.1.101.3.4.1.22" => Cipher::Aes192,
            "2.16.840.1.101.3.4.1.42" => Cipher::Aes256,
            "1.2.840.113549.3.7" => Cipher::ThreeKeyDes,
            _ => return Err(Fault::unsupported(pbes2.encryption.oid)),
        };
        let iv: OctetString = parameters(&pbes2.encryption)?;
        if iv.as_bytes().len() != cipher.iv_size() {
            return Err(Fault::Damaged);
        }
        let (salt, key_size, kdf) = match pbes2.kdf.oid.to_string().as_str() {
            "1.2.840.113549.1.5.12" => {
                let given: Pbkdf2Params = parameters(&pbes2.kdf)?;
                let hash = given
                    .prf
                    .map_or(Ok(Hash::Sha1), |prf| Hash::parse(prf.oid))?;
                let rounds = budget.iterate(given.iterations)?;
                (given.salt, given.key_size, Kdf::Pbkdf2 { hash, rounds, iv })
            }
            "1.3.6.1.4.1.11591.4.11" => {
                let given: ScryptParams = parameters(&pbes2.kdf)?;
                let cost = budget.scrypt(&given)?;
                (given.salt, given.key_size, Kdf::Scrypt { cost, iv })
            }
            _ => return Err(Fault::unsupported(pbes2.kdf.oid)),
        };
        if key_size.is_some_and(|size| usize::from(size) != cipher.key_size()) {
            return Err(Fault::Damaged);
        }
        Ok(Self { cipher, salt, kdf })
    }

    pub(super) fn decrypt(
        &self,
        passphrase: &[u8],
        ciphertext: &[u8],
    ) -> Option<Zeroizing<Vec<u8>>> {
        let (cipher, salt) = (self.cipher, self.salt.as_bytes());
        let mut key = Zeroizing::new(vec![0; cipher.key_size()]);
        match &self.kdf {
            Kdf::Pbkdf2 { hash, rounds, iv } => {
                hash.pbkdf2(passphrase, salt, *rounds, &mut key);
                cipher.decrypt(&key, iv.as_bytes(), ciphertext)
            }
            Kdf::Scrypt { cost, iv } => {
                scrypt::scrypt(passphrase, salt, cost, &mut key).ok()?;
                cipher.decrypt(&key, iv.as_bytes(), ciphertext)
            }
            Kdf::Pkcs12 { rounds } => {
                passphrase::pkcs12_forms(passphrase)
                    .iter()
                    .find_map(|form| {
                        let derive = |purpose, size| {
                            Hash::Sha1.pkcs12_kdf(form, salt, *rounds, purpose, size)
                        };
                        let key = derive(Pkcs12KeyType::EncryptionKey, cipher.key_size())?;
                        let iv = derive(Pkcs12KeyType::Iv, cipher.iv_size())?;
                        cipher.decrypt(&key, &iv, ciphertext)
                    })
            }
        }
    }
}

/// The work that a file has asked for so far.
#[derive(Default)]
pub(super) struct Budget {
    iterations: u64,
    memory: u64,
}

impl Budget {
    pub(super) fn iterate(&mut self, count: impl TryInto<u64>) -> Result<u32, Fault> {
        let count = count
            .try_into()
            .ok()
            .filter(|count| *count > 0)
            .ok_or(Fault::Damaged)?;
        self.iterations = self.iterations.saturating_add(count);
        match u32::try_from(count) {
            Ok(count) if self.iterations <= MAX_KDF_ITERATIONS => Ok(count),
            _ => Err(Fault::Iterations(self.iterations)),
        }
    }

    fn scrypt(
        &mut self,
        &ScryptParams { n, r, p, .. }: &ScryptParams,
    ) -> Result<scrypt::Params, Fault> {
        if n < 2 || !n.is_power_of_two() {
            return Err(Fault::Damaged);
        }
        let bytes = [n, r.into(), p.into()]
            .into_iter()
            .fold(128, u64::saturating_mul);
        self.memory = self.memory.saturating_add(bytes);
        // This also keeps `r * p` from overflowing in `Params::new`.
        if self.memory > MAX_SCRYPT_MEMORY {
            return Err(Fault::Memory(self.memory));
        }
        scrypt::Params::new(n.ilog2() as u8, r, p).map_err(|_| Fault::Damaged)
    }
}

/// RFC 8018 appendix A.2.
#[derive(Sequence)]
struct Pbkdf2Params {
    salt: OctetString,
    iterations: u64,
    key_size: Option<u16>,
    prf: Option<AlgorithmIdentifierOwned>,
}

/// RFC 7914 section 7.1.
#[derive(Sequence)]
struct ScryptParams {
    salt: OctetString,
    n: u64,
    r: u32,
    p: u32,
    key_size: Option<u16>,
}

fn parameters<'a, T>(algorithm: &'a AlgorithmIdentifierOwned) -> Result<T, Fault>
where
    T: der::Choice<'a> + der::DecodeValue<'a>,
{
    let any = algorithm.parameters.as_ref().ok_or(Fault::Damaged)?;
    any.decode_as().map_err(|_| Fault::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_budget_is_spent_to_the_last_iteration_and_byte() {
        let mut budget = Budget::default();
        assert!(budget.iterate(9_999_999).is_ok() && budget.iterate(1).is_ok());
        let over = budget.iterate(1);
        assert!(matches!(over, Err(Fault::Iterations(10_000_001))));

        let cost = |n, r, p| ScryptParams {
            salt: OctetString::new([0; 8]).unwrap(),
            n,
            r,
            p,
            key_size: None,
        };
        assert!(budget.scrypt(&cost(1 << 17, 8, 2)).is_ok());
        let over = budget.scrypt(&cost(2, 1, 1));
        assert!(matches!(over, Err(Fault::Memory(bytes)) if bytes == (256 << 20) + 256));
    }
}
