//! Passphrases, from a file and as PKCS#12 encodes them.

use std::path::Path;

use zeroize::Zeroizing;

use crate::{Error, Problem, file};

/// Loads the first line of a file as UTF-8, without its byte order mark or line end.
///
/// All spaces are kept. An empty file gives the empty passphrase.
///
/// # Errors
///
/// The file is unreadable, or is neither UTF-8 nor UTF-16 with a byte order mark.
pub fn load_passphrase(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let failed = |problem| Error::new(path, problem);
    let bytes = file::read(path).map_err(failed)?;
    let text = file::text(&bytes).map_err(|_| failed(Problem::PassphraseEncoding))?;
    // Latin-1 leaves the first of these, and UTF-16 without its mark the second. Every line
    // counts, or random bytes with an early line end would pass for a very short passphrase.
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err(failed(Problem::PassphraseEncoding));
    }
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    Ok(Zeroizing::new(line.into()))
}

/// Each way that writers turn `passphrase` into the input of the PKCS#12 key derivation.
pub(super) fn pkcs12_forms(passphrase: &[u8]) -> Vec<Zeroizing<Vec<u8>>> {
    let terminated = |units: &mut dyn Iterator<Item = u16>| {
        // Reserved in full, so that no unwiped copy is left behind by growth.
        let mut form = Zeroizing::new(Vec::with_capacity(2 * passphrase.len() + 2));
        form.extend(units.chain([0]).flat_map(u16::to_be_bytes));
        form
    };
    let mut forms = Vec::new();
    // RFC 7292 appendix B.1.
    if let Ok(text) = str::from_utf8(passphrase) {
        forms.push(terminated(&mut text.encode_utf16()));
    }
    // OpenSSL before 1.1 took each byte for a character.
    if !passphrase.is_ascii() {
        forms.push(terminated(&mut passphrase.iter().copied().map(u16::from)));
    }
    // An absent passphrase, unlike an empty one, has no terminator (appendix B.2, step 3).
    if passphrase.is_empty() {
        forms.push(Zeroizing::default());
    }
    forms
}
