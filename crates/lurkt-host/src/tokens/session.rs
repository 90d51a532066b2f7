//! From a module's file to a session that is logged in.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use cryptoki::{
    context::{CInitializeArgs, CInitializeFlags, Pkcs11},
    error::{Error, RvError},
    session::{Session, UserType},
    slot::TokenInfo,
    types::AuthPin,
};
use zeroize::Zeroizing;

use super::{
    Token,
    objects::{Objects, is_logged_in},
};
use crate::lock;

/// Why a token did not do as it was asked.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The host's configuration is wrong.
    #[error("{0}")]
    Setup(String),
    #[error("its module shows no token with this label; check the label, and that it is connected")]
    Absent,
    #[error("it has not answered in time; its keys fail until it does")]
    Stalled,
    /// The URI, or what it names, is wrong.
    #[error("{0}")]
    Object(&'static str),
    #[error(transparent)]
    Module(#[from] Error),
    #[error("it gave a malformed value: {0}")]
    Encoding(#[from] der::Error),
}

/// A shared library, which all of its tokens share.
#[derive(Default)]
pub(super) struct Module(Mutex<Option<Pkcs11>>);

impl Module {
    fn load(&self, path: &Path) -> Result<Pkcs11, Fault> {
        let mut loaded = lock(&self.0);
        let module = match &*loaded {
            Some(module) => module.clone(),
            None => {
                let unusable = |error| format!("cannot load {}: {error}", path.display());
                let module = Pkcs11::new(path).map_err(unusable).map_err(Fault::Setup)?;
                // It may start threads, so it is never unloaded.
                std::mem::forget(module.clone());
                loaded.insert(module).clone()
            }
        };
        // Each time, because a module that has lost its token may have started over.
        match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            Ok(()) | Err(Error::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => Ok(module),
            Err(error) => Err(error.into()),
        }
    }
}

/// What it takes to open a token's sessions.
pub(super) struct Login {
    pub(super) token: Token,
    module: Arc<Module>,
    /// PINs that are never tried again, as each try brings the token closer to locking. It is held
    /// during a login, so that calls at the same time make one try between them.
    refused: Mutex<Vec<Zeroizing<Vec<u8>>>>,
}

impl Login {
    pub(super) fn new(token: Token, module: Arc<Module>) -> Self {
        Self {
            token,
            module,
            refused: Mutex::default(),
        }
    }

    /// Looks for the token anew, because it may have come back in another slot.
    pub(super) fn open(&self, write: bool) -> Result<Objects, Fault> {
        let module = self.module.load(&self.token.module)?;
        let slots = module.get_slots_with_token()?.into_iter();
        let mut found = slots
            .filter_map(|slot| Some((slot, module.get_token_info(slot).ok()?)))
            .filter(|(_, info)| info.label() == self.token.label);
        let (slot, info) = found.next().ok_or(Fault::Absent)?;
        if found.next().is_some() {
            let cause = "its module shows two tokens with this label; relabel one";
            return Err(Fault::Setup(cause.into()));
        }
        let session = match write {
            true => module.open_rw_session(slot)?,
            false => module.open_ro_session(slot)?,
        };
        self.log_in(&session, &info)?;
        Ok(Objects::new(session, info))
    }

    fn log_in(&self, session: &Session, info: &TokenInfo) -> Result<(), Fault> {
        let mut refused = lock(&self.refused);
        // A token's sessions share one login.
        if is_logged_in(session) {
            return Ok(());
        }
        let file = &self.token.pin_file;
        let unusable = |cause: &str| Fault::Setup(format!("the PIN in {} {cause}", file.display()));
        let pin = lurkt_keyfile::load_passphrase(file);
        let pin = pin.map_err(|error| Fault::Setup(error.to_string()))?;
        let text = str::from_utf8(&pin).ok().filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| unusable("is missing; write it on the first line"))?;
        if refused.contains(&pin) {
            return Err(unusable(WRONG));
        }
        if info.user_pin_final_try() || info.user_pin_locked() {
            return Err(unusable(LAST));
        }
        match session.login(UserType::User, Some(&AuthPin::from(text))) {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
            Err(
                error @ Error::Pkcs11(
                    RvError::DeviceError
                    | RvError::DeviceRemoved
                    | RvError::TokenNotPresent
                    | RvError::SessionClosed
                    | RvError::SessionHandleInvalid
                    | RvError::CryptokiNotInitialized,
                    _,
                ),
            ) => Err(error.into()),
            // Unless the token was lost, the try may have counted.
            Err(error) => {
                refused.push(pin);
                Err(unusable(&format!("{WRONG} ({error})")))
            }
        }
    }
}

const WRONG: &str = "was refused, and is not tried again; correct the file";
const LAST: &str =
    "was not tried, as the token is locked or has one try left; log in with its maker's tool";
