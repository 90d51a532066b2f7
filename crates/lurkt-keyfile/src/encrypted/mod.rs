//! Keys behind a passphrase.

use std::path::Path;

use zeroize::Zeroizing;

use crate::contents::Contents;
use crate::{Error, Identity, chain, file};

/// Loads the one key in a file, with the chain beside it or else an empty chain.
pub fn load_bundle(path: &Path, _passphrase: Option<&[u8]>) -> Result<Identity, Error> {
    let load = || {
        let contents = Contents::read(path)?;
        let key = contents.key()?;
        let chain = match contents.has_certificate() {
            true => chain::build(contents.certificates()?, key.spki(), None)?,
            false => Vec::new(),
        };
        Ok(Identity { key, chain })
    };
    load().map_err(|problem| Error::new(path, problem))
}

/// Loads the first line of a file, without its byte order mark or line end.
pub fn load_passphrase(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text = file::read(path).and_then(|bytes| file::text(&bytes));
    let text = text.map_err(|problem| Error::new(path, problem))?;
    Ok(Zeroizing::new(text.lines().next().unwrap_or("").into()))
}
