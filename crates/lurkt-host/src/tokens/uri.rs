//! The part of RFC 7512 that names a key.

use std::str::FromStr;

use lurkt_proto::limits;
use percent_encoding::percent_decode_str;

/// A key's PKCS#11 URI. It can choose neither a module nor a PIN, which are the host's to give.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Uri {
    pub(super) token: String,
    pub(super) object: Option<Vec<u8>>,
    pub(super) id: Option<Vec<u8>>,
    /// The token's manufacturer, model and serial number.
    pub(super) make: [Option<Vec<u8>>; 3],
}

impl FromStr for Uri {
    type Err = UriError;

    fn from_str(text: &str) -> Result<Self, UriError> {
        let (scheme, path) = text.split_once(':').ok_or(UriError::Form)?;
        if !scheme.eq_ignore_ascii_case("pkcs11") || text.contains(char::is_control) {
            return Err(UriError::Form);
        }
        if text.len() > limits::TOKEN_URI {
            return Err(UriError::TooLong);
        }
        if path.contains('?') {
            return Err(UriError::Attribute);
        }
        let mut values = [const { None }; NAMES.len()];
        for attribute in path.split_terminator(';') {
            let (name, value) = attribute.split_once('=').ok_or(UriError::Form)?;
            let index = NAMES.iter().position(|known| *known == name);
            let slot = &mut values[index.ok_or(UriError::Attribute)?];
            if slot.replace(decode(value)?).is_some() {
                return Err(UriError::Form);
            }
        }
        let [token, object, id, class, make @ ..] = values;
        if class.is_some_and(|class| class != b"private") {
            return Err(UriError::Attribute);
        }
        let token = String::from_utf8(token.unwrap_or_default()).map_err(|_| UriError::Form)?;
        if token.is_empty() || [&object, &id].into_iter().flatten().all(Vec::is_empty) {
            return Err(UriError::Vague);
        }
        Ok(Self {
            token,
            object,
            id,
            make,
        })
    }
}

/// Why a text is not a key's URI. No message repeats the text, which may hold a PIN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UriError {
    /// It breaks the RFC's grammar.
    #[error(
        "write the URI as 'pkcs11:token=LABEL;object=LABEL', in quotes, with each attribute once and other bytes as %XX"
    )]
    Form,
    /// It is over [`limits::TOKEN_URI`].
    #[error("the URI is over {} bytes", limits::TOKEN_URI)]
    TooLong,
    /// It has an attribute that is not an administrator's to give.
    #[error(
        "the URI may have only token, object, id, manufacturer, model, serial and type=private; the module and the PIN belong in the Service's configuration"
    )]
    Attribute,
    /// It could mean more than one key.
    #[error("the URI needs token=LABEL, and object=LABEL or id=%XX; put it in quotes for the `;`")]
    Vague,
}

/// The library would pass a broken escape through.
fn decode(value: &str) -> Result<Vec<u8>, UriError> {
    let whole = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match value.split('%').skip(1).all(whole) {
        true => Ok(percent_decode_str(value).collect()),
        false => Err(UriError::Form),
    }
}

const NAMES: [&str; 7] = [
    "token",
    "object",
    "id",
    "type",
    "manufacturer",
    "model",
    "serial",
];

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

    use super::{UriError::*, *};

    #[test]
    fn any_id_survives_and_no_damage_panics() {
        let mut random = fastrand::Rng::with_seed(7512);
        for _ in 0..2000 {
            let id: Vec<_> = (0..random.usize(1..40)).map(|_| random.u8(..)).collect();
            let escaped = percent_encode(&id, NON_ALPHANUMERIC);
            let mut text = format!("pkcs11:model=M;token=a%20b;id={escaped};type=private");
            let uri: Uri = text.parse().unwrap();
            assert_eq!((&*uri.token, uri.id), ("a b", Some(id)));
            let stray = random.choice("%;=?:é\n".chars().collect::<Vec<_>>());
            text.insert(random.usize(..text.len()), stray.unwrap());
            assert!(text.parse::<Uri>().is_err() || !text.contains(['?', '\n']));
        }
    }

    #[test]
    fn what_does_not_name_one_key_is_refused() {
        for (rest, error) in [
            ("object=k?pin-value=1234", Attribute),
            ("object=k;pin-value=1234", Attribute),
            ("object=k?module-path=/lib/x.so", Attribute),
            ("object=k;pin-source=file:pin", Attribute),
            ("object=k;slot-id=1", Attribute),
            ("object=k;type=cert", Attribute),
            ("object=k;token=u", Form),
            ("id=%1", Form),
            ("object=", Vague),
            ("", Vague),
            (&"a".repeat(1024), TooLong),
        ] {
            let text = format!("pkcs11:token=t;{rest}");
            assert_eq!(text.parse::<Uri>(), Err(error), "{text}");
        }
        assert_eq!("pkcs11:object=k".parse::<Uri>(), Err(Vague));
        assert_eq!("key.pem".parse::<Uri>(), Err(Form));
    }
}
