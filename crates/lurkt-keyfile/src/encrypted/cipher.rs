//! The ciphers that a file may name.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit, StreamCipher};
use zeroize::Zeroizing;

use crate::asn1;

/// A cipher. All but RC4 are in CBC mode, and the numbers are key sizes in bytes.
#[derive(Clone, Copy)]
pub(super) enum Cipher {
    Aes128,
    Aes192,
    Aes256,
    TwoKeyDes,
    ThreeKeyDes,
    Rc2(usize),
    Rc4(usize),
}

impl Cipher {
    pub(super) fn key_size(self) -> usize {
        match self {
            Self::Aes128 | Self::TwoKeyDes => 16,
            Self::Aes192 | Self::ThreeKeyDes => 24,
            Self::Aes256 => 32,
            Self::Rc2(size) | Self::Rc4(size) => size,
        }
    }

    pub(super) fn iv_size(self) -> usize {
        match self {
            Self::Aes128 | Self::Aes192 | Self::Aes256 => 16,
            Self::TwoKeyDes | Self::ThreeKeyDes | Self::Rc2(_) => 8,
            Self::Rc4(_) => 0,
        }
    }

    /// The plaintext, if it is one `SEQUENCE`. Padding alone lets one wrong key in 256 through.
    pub(super) fn decrypt(
        self,
        key: &[u8],
        iv: &[u8],
        ciphertext: &[u8],
    ) -> Option<Zeroizing<Vec<u8>>> {
        let mut buffer = Zeroizing::new(ciphertext.to_vec());
        let length = match self {
            Self::Aes128 => cbc::<aes::Aes128>(key, iv, &mut buffer)?,
            Self::Aes192 => cbc::<aes::Aes192>(key, iv, &mut buffer)?,
            Self::Aes256 => cbc::<aes::Aes256>(key, iv, &mut buffer)?,
            Self::TwoKeyDes => cbc::<des::TdesEde2>(key, iv, &mut buffer)?,
            Self::ThreeKeyDes => cbc::<des::TdesEde3>(key, iv, &mut buffer)?,
            Self::Rc2(_) => cbc::<rc2::Rc2>(key, iv, &mut buffer)?,
            Self::Rc4(_) => {
                rc4::Rc4::new_from_slice(key)
                    .ok()?
                    .apply_keystream(&mut buffer);
                buffer.len()
            }
        };
        buffer.truncate(length);
        asn1::fields(&buffer).is_some().then_some(buffer)
    }
}

/// Decrypts in place, and returns the length without padding.
fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], buffer: &mut [u8]) -> Option<usize> {
    let mode = cbc::Decryptor::inner_iv_slice_init(C::new_from_slice(key).ok()?, iv).ok()?;
    Some(mode.decrypt_padded::<Pkcs7>(buffer).ok()?.len())
}
