//! The PKCS#11 tokens of `lurkt serve`, and the note of them that other commands start from.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

use clap::Args;
use lurkt_host::files;
use lurkt_server::{Token, TokenError, Tokens};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Exit, Result},
    folder::Folder,
};

/// One token, in place of the config's.
#[derive(Args)]
pub(crate) struct TokenFlags {
    /// The label of a PKCS#11 token that keys may be in
    #[arg(long, value_name = "LABEL", requires_all = ["token_module", "token_pin_file"])]
    token_label: Option<String>,
    /// The token's shared library
    #[arg(long, value_name = "FILE", requires = "token_label")]
    token_module: Option<PathBuf>,
    /// A file with the token's user PIN
    #[arg(long, value_name = "FILE", requires = "token_label")]
    token_pin_file: Option<PathBuf>,
    /// The only tenant that may use the token [default: default]
    #[arg(long, value_name = "NAME", requires = "token_label")]
    token_tenant: Option<String>,
}

impl TokenFlags {
    /// The flags' token or else `configured`, with paths that hold in any directory.
    pub(crate) fn or(self, configured: &[Token]) -> Result<Vec<Token>> {
        let mut tokens = match (self.token_label, self.token_module, self.token_pin_file) {
            (Some(label), Some(module), Some(pin_file)) => vec![Token {
                module,
                label,
                pin_file,
                tenant: self.token_tenant.unwrap_or_else(Token::default_tenant),
            }],
            _ => configured.to_vec(),
        };
        for file in paths(&mut tokens) {
            *file = path::absolute(&file).map_err(|error| Exit::Usage.because(error))?;
        }
        Ok(tokens)
    }
}

/// Every file that `tokens` name.
pub(crate) fn paths(tokens: &mut [Token]) -> impl Iterator<Item = &mut PathBuf> {
    (tokens.iter_mut()).flat_map(|token| [&mut token.module, &mut token.pin_file])
}

impl Folder {
    /// The tokens that the Service last ran with. They are not touched until a key needs them.
    pub(crate) fn tokens(&self) -> Result<Tokens> {
        // A program that can use none must still be able to revoke.
        if !cfg!(feature = "pkcs11") {
            return Ok(Tokens::default());
        }
        Ok(Tokens::new(&read(&self.path.join(NOTE))?)?)
    }

    /// Notes the tokens, so that other commands need no flags to use them.
    pub(crate) fn remember_tokens(&self, tokens: &[Token]) -> Result {
        let path = self.path.join(NOTE);
        if read(&path).is_ok_and(|old| old == tokens) {
            return Ok(());
        }
        let note = Note {
            format: FORMAT,
            token: tokens.to_vec(),
        };
        let written = match tokens {
            [] => fs::remove_file(&path),
            _ => (toml::to_string(&note).map_err(io::Error::other))
                .and_then(|text| files::replace(&path, text.as_bytes())),
        };
        written.map_err(|error| Error::writing(&path, &error))
    }
}

impl From<TokenError> for Error {
    /// The unit does not restart after this code, and so does not try a wrong PIN again.
    fn from(error: TokenError) -> Self {
        Exit::Input.because(error)
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    token: Vec<Token>,
}

fn read(path: &Path) -> Result<Vec<Token>> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        let error = Exit::State.because(cause).about(path.display());
        error.advise("remove it; `lurkt serve` writes it again")
    };
    let bytes = files::read_if_present(path, 1 << 20).map_err(|error| unreadable(&error))?;
    match bytes.map(|bytes| toml::from_slice::<Note>(&bytes)) {
        None => Ok(Vec::new()),
        Some(Ok(note)) if note.format == FORMAT => Ok(note.token),
        Some(Ok(_)) => Err(unreadable(&"a later version wrote it")),
        Some(Err(error)) => Err(unreadable(&error.message())),
    }
}

const NOTE: &str = "tokens.toml";
const FORMAT: u32 = 1;
