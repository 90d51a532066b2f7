//! Lists that decode only up to [`limits::LIST`] items.
//!
//! An empty string takes 1 byte in a frame and 24 in memory, so a frame's length is no bound.

use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Deserializer, de};

use crate::limits;

pub(crate) fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(List::deserialize(deserializer)?.0)
}

pub(crate) fn optional<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|List(items)| items))
}

struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at most {} items", limits::LIST)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == limits::LIST {
                return Err(de::Error::invalid_length(limits::LIST + 1, &self));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use alloc::{string::String, vec};

    use super::*;
    use crate::{
        Buffer, KeyKind, Mode, Request,
        admin::{Admin, KeySource},
        frame,
        link::Grant,
        operate::Operate,
    };

    #[test]
    fn no_request_decodes_with_a_list_over_the_limit() {
        for (len, decodes) in [(limits::LIST, true), (limits::LIST + 1, false)] {
            let (name, chain) = ("name", vec![Vec::new(); len]);
            let grant = Grant {
                keys: Some(vec![String::new(); len]),
                rate: None,
            };
            for request in [
                Request::Admin(Admin::AddKey {
                    name,
                    mode: Mode::Active,
                    tls12: false,
                    source: KeySource::Generate(KeyKind::P256),
                    chain: chain.clone(),
                }),
                Request::Admin(Admin::InstallChain { name, chain }),
                Request::Admin(Admin::SetGrant { name, grant }),
                Request::Operate(Operate::Load(vec![Vec::new().into(); len])),
            ] {
                let mut bytes = Buffer::default();
                frame::encode(&mut bytes, &request);
                assert_eq!(frame::decode::<Request>(&bytes).is_ok(), decodes);
            }
        }
    }
}
