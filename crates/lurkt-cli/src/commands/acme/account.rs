//! The account at the CA.

use base64ct::{Base64UrlUnpadded, Encoding};
use instant_acme::{Account, ExternalAccountKey, NewAccount};
use zeroize::Zeroizing;

use super::{
    Acme,
    job::Job,
    store::{Registered, Store},
};
use crate::error::{Exit, Result};

impl Job<'_> {
    /// The account in the file, if there is one.
    pub(super) fn existing_account(&self, store: &mut Store) -> Result<Option<Account>> {
        let Some(Registered { url, key, .. }) = &store.entry().account else {
            return Ok(None);
        };
        let (url, key) = (url.clone(), hex::decode(key).map(Zeroizing::new));
        let key = key.map_err(|_| store.damaged("its key is not in hex"))?;
        let builder = Account::builder_with_http(Box::new(self.http.clone()));
        let account = builder.from_parts(url, key[..].into(), self.args.directory.clone());
        self.ca(account).map(Some)
    }

    /// The account, which is registered or told of new contacts as needed.
    pub(super) fn account(&self, store: &mut Store) -> Result<Account> {
        let url = |address: &String| format!("mailto:{}", address.trim_start_matches("mailto:"));
        let contact: Vec<_> = self.args.contact.iter().map(url).collect();
        let urls: Vec<_> = contact.iter().map(String::as_str).collect();
        let account = match self.existing_account(store)? {
            Some(account) => account,
            None => self.register(store, &urls)?,
        };
        if let Some(registered) = &mut store.entry().account
            && !contact.is_empty()
            && registered.contact != contact
        {
            self.ca(account.update_contacts(&urls))?;
            registered.contact = contact;
            store.save()?;
        }
        Ok(account)
    }

    fn register(&self, store: &mut Store, contact: &[&str]) -> Result<Account> {
        let meta = self.ca(self.http.meta())?;
        if let Some(terms) = meta.terms_of_service.filter(|_| !self.args.agree_tos) {
            return Err(Exit::Usage.because(format!(
                "the CA has terms of service at {terms}; agree to them with --agree-tos"
            )));
        }
        if meta.external_account_required && self.binding.is_none() {
            return Err(Exit::Usage.because(
                "the CA needs an external account binding; give --eab-kid and --eab-key-file",
            ));
        }
        let new = NewAccount {
            contact,
            terms_of_service_agreed: self.args.agree_tos,
            only_return_existing: false,
        };
        let builder = Account::builder_with_http(Box::new(self.http.clone()));
        let create = builder.create(&new, self.args.directory.clone(), self.binding.as_ref());
        let (account, credentials) = self.ca(create)?;
        store.entry().account = Some(Registered {
            url: account.id().to_owned(),
            key: hex::encode(credentials.private_key().secret_pkcs8_der()).into(),
            contact: contact.iter().map(|&url| url.to_owned()).collect(),
        });
        store.save()?;
        Ok(account)
    }
}

/// The external account binding (RFC 8555, 7.3.4), if the flags give one.
pub(super) fn binding(args: &Acme) -> Result<Option<ExternalAccountKey>> {
    let (Some(id), Some(file)) = (&args.eab_kid, &args.eab_key_file) else {
        return Ok(None);
    };
    let text = lurkt_keyfile::load_passphrase(file)?;
    let text = str::from_utf8(&text).unwrap_or_default();
    let key = Base64UrlUnpadded::decode_vec(text.trim().trim_end_matches('='));
    let key = key.ok().map(Zeroizing::new);
    let key = key.filter(|key| !key.is_empty()).ok_or_else(|| {
        let problem = "it must hold only the MAC key, in base64url as the CA gave it";
        Exit::Input.because(problem).about(file.display())
    })?;
    Ok(Some(ExternalAccountKey::new(id.clone(), &key)))
}
