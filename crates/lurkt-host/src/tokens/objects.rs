//! Finds, makes and uses keys in one session.

use std::{collections::HashMap, sync::LazyLock};

use cryptoki::{
    mechanism::{
        Mechanism, MechanismType,
        eddsa::{EddsaParams, EddsaSignatureScheme},
        rsa::{PkcsMgfType, PkcsPssParams},
    },
    object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle},
    session::{Session, SessionState},
    slot::TokenInfo,
};
use der::{
    Decode, Encode,
    asn1::{ObjectIdentifier, OctetString, UintRef},
};
use lurkt_crypto::Backend;
use lurkt_proto::{KeyKind, Scheme};
use ring::digest::{SHA256, SHA384, digest};

use super::{Uri, session::Fault, signer::Public};

/// A session that was logged in.
pub(super) struct Objects {
    session: Session,
    token: TokenInfo,
    /// The private keys whose last signature was good.
    known: HashMap<Uri, ObjectHandle>,
}

impl Objects {
    pub(super) fn new(session: Session, token: TokenInfo) -> Self {
        Self {
            session,
            token,
            known: HashMap::new(),
        }
    }

    pub(super) fn is_logged_in(&self) -> bool {
        is_logged_in(&self.session)
    }

    /// The public key, once a signature has shown that it is the private key's.
    pub(super) fn find(&mut self, uri: &Uri) -> Result<Public, Fault> {
        let public = self.public(self.private(uri)?)?;
        self.sign(uri, &public, public.kind.schemes()[0], PROBE)?;
        Ok(public)
    }

    /// Gives only a signature that `public` verifies. Another could come from an object that was
    /// swapped, or from a fault that would give an RSA key away.
    pub(super) fn sign(
        &mut self,
        uri: &Uri,
        public: &Public,
        scheme: Scheme,
        message: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let known = self.known.remove(uri);
        let attempt = |key| {
            let signature = sign(&self.session, key, scheme, message)?;
            match verifies(public, scheme, message, &signature) {
                true => Ok((key, signature)),
                false => Err(Fault::Object(MISMATCH)),
            }
        };
        let (key, signature) = match known.map(attempt) {
            Some(Ok(signed)) => signed,
            _ => attempt(self.private(uri)?)?,
        };
        self.known.insert(uri.clone(), key);
        Ok(signature)
    }

    /// Makes a key that can only sign, and that the token never gives out.
    pub(super) fn generate(&mut self, uri: &Uri, kind: KeyKind) -> Result<Public, Fault> {
        use Attribute::*;
        let mut names = self.names(uri)?;
        // A key that shared either name would make the other key's URI ambiguous.
        for name in &names {
            for class in [ObjectClass::PRIVATE_KEY, ObjectClass::PUBLIC_KEY] {
                let taken = self.session.find_objects(&[Class(class), name.clone()])?;
                if !taken.is_empty() {
                    return Err(Fault::Object(TAKEN));
                }
            }
        }
        // Tools pair a private key with its public key by this.
        if uri.id.is_none() {
            let mut id = vec![0; 16];
            (CRYPTO.random(&mut id)).map_err(|_| Fault::Object("there is no randomness"))?;
            names.push(Id(id));
        }
        let curve = |mechanism, oid: ObjectIdentifier| {
            oid.to_der().map(|oid| (mechanism, vec![EcParams(oid)]))
        };
        let rsa = |bits: std::ffi::c_ulong| {
            let shape = vec![ModulusBits(bits.into()), PublicExponent(vec![1, 0, 1])];
            (Mechanism::RsaPkcsKeyPairGen, shape)
        };
        let (mechanism, mut public) = match kind {
            KeyKind::P256 => curve(Mechanism::EccKeyPairGen, P256)?,
            KeyKind::P384 => curve(Mechanism::EccKeyPairGen, P384)?,
            KeyKind::Ed25519 => curve(Mechanism::EccEdwardsKeyPairGen, ED25519)?,
            KeyKind::Ed448 => return Err(Fault::Object(UNSUPPORTED)),
            KeyKind::Rsa2048 => rsa(2048),
            KeyKind::Rsa3072 => rsa(3072),
            KeyKind::Rsa4096 => rsa(4096),
        };
        names.push(Token(true));
        public.extend([Private(false), Verify(true), Encrypt(false), Wrap(false)]);
        public.extend(names.clone());
        let mut private = vec![Private(true), Sensitive(true), Extractable(false)];
        private.extend([Sign(true), Decrypt(false), Unwrap(false), Derive(false)]);
        private.extend(names);
        (self.session).generate_key_pair(&mechanism, &public, &private)?;
        self.find(uri)
    }

    /// What the URI asks of an object, if this is the token that it describes.
    fn names(&self, uri: &Uri) -> Result<Vec<Attribute>, Fault> {
        let token = &self.token;
        let make = [
            token.manufacturer_id(),
            token.model(),
            token.serial_number(),
        ];
        let mut pairs = uri.make.iter().zip(make);
        if pairs.any(|(asked, own)| asked.as_ref().is_some_and(|it| it != own.as_bytes())) {
            return Err(Fault::Object(OTHER_TOKEN));
        }
        let label = uri.object.clone().map(Attribute::Label);
        let id = uri.id.clone().map(Attribute::Id);
        Ok(label.into_iter().chain(id).collect())
    }

    fn private(&self, uri: &Uri) -> Result<ObjectHandle, Fault> {
        self.only(ObjectClass::PRIVATE_KEY, self.names(uri)?, NO_KEY)
    }

    fn public(&self, private: ObjectHandle) -> Result<Public, Fault> {
        use AttributeType::{EcPoint, Id, Label, Modulus, PublicExponent};
        let read = |object, names: &[_]| self.session.get_attributes(object, names);
        let [Attribute::KeyType(family)] = read(private, &[AttributeType::KeyType])?[..] else {
            return Err(Fault::Object(UNSUPPORTED));
        };
        if family == KeyType::RSA {
            return match &read(private, &[Modulus, PublicExponent])?[..] {
                [Attribute::Modulus(n), Attribute::PublicExponent(e)] => rsa_public(n, e),
                _ => Err(Fault::Object(NO_PUBLIC)),
            };
        }
        let mut names = read(private, &[Id])?;
        if names.iter().all(|id| *id == Attribute::Id(Vec::new())) {
            names = read(private, &[Label])?;
        }
        let public = self.only(ObjectClass::PUBLIC_KEY, names, NO_PUBLIC)?;
        match &read(public, &[EcPoint])?[..] {
            [Attribute::EcPoint(point)] => curve_public(family, point),
            _ => Err(Fault::Object(UNSUPPORTED)),
        }
    }

    fn only(
        &self,
        class: ObjectClass,
        mut names: Vec<Attribute>,
        missing: &'static str,
    ) -> Result<ObjectHandle, Fault> {
        names.push(Attribute::Class(class));
        match self.session.find_objects(&names)?[..] {
            [object] => Ok(object),
            [] => Err(Fault::Object(missing)),
            _ => Err(Fault::Object(AMBIGUOUS)),
        }
    }
}

pub(super) fn is_logged_in(session: &Session) -> bool {
    let state = session.get_session_info().map(|info| info.session_state());
    matches!(state, Ok(SessionState::RoUser | SessionState::RwUser))
}

fn rsa_public(modulus: &[u8], exponent: &[u8]) -> Result<Public, Fault> {
    let kind = match UintRef::new(modulus)?.as_bytes().len() {
        256 => KeyKind::Rsa2048,
        384 => KeyKind::Rsa3072,
        512 => KeyKind::Rsa4096,
        _ => return Err(Fault::Object(UNSUPPORTED)),
    };
    let bits = integers(modulus, exponent)?;
    Ok(Public { kind, bits })
}

/// A key on another curve of the same size fails at its first signature.
fn curve_public(family: KeyType, point: &[u8]) -> Result<Public, Fault> {
    // Versions of the standard differ on whether a point is wrapped.
    let bits = match point.len() {
        32 | 65 | 97 => point.to_vec(),
        _ => OctetString::from_der(point)?.as_bytes().to_vec(),
    };
    let kind = match (family, bits.len()) {
        (KeyType::EC, 65) => KeyKind::P256,
        (KeyType::EC, 97) => KeyKind::P384,
        (KeyType::EC_EDWARDS, 32) => KeyKind::Ed25519,
        _ => return Err(Fault::Object(UNSUPPORTED)),
    };
    Ok(Public { kind, bits })
}

/// A signature as TLS and X.509 encode it.
fn sign(
    session: &Session,
    key: ObjectHandle,
    scheme: Scheme,
    message: &[u8],
) -> Result<Vec<u8>, Fault> {
    use {MechanismType as Hash, PkcsMgfType as Mask};
    let ecdsa = |hash| {
        let both = session.sign(&Mechanism::Ecdsa, key, digest(hash, message).as_ref())?;
        let (r, s) = both.split_at(both.len() / 2);
        Ok(integers(r, s)?)
    };
    // The salt is as long as the hash (RFC 8446, 4.2.3).
    let pss = |hash_alg, mgf, salt: std::ffi::c_ulong| PkcsPssParams {
        hash_alg,
        mgf,
        s_len: salt.into(),
    };
    let mechanism = match scheme {
        Scheme::EcdsaP256 => return ecdsa(&SHA256),
        Scheme::EcdsaP384 => return ecdsa(&SHA384),
        Scheme::Ed448 => return Err(Fault::Object(UNSUPPORTED)),
        Scheme::Ed25519 => Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure)),
        Scheme::RsaPssSha256 => {
            Mechanism::Sha256RsaPkcsPss(pss(Hash::SHA256, Mask::MGF1_SHA256, 32))
        }
        Scheme::RsaPssSha384 => {
            Mechanism::Sha384RsaPkcsPss(pss(Hash::SHA384, Mask::MGF1_SHA384, 48))
        }
        Scheme::RsaPssSha512 => {
            Mechanism::Sha512RsaPkcsPss(pss(Hash::SHA512, Mask::MGF1_SHA512, 64))
        }
        Scheme::RsaPkcs1Sha256 => Mechanism::Sha256RsaPkcs,
    };
    Ok(session.sign(&mechanism, key, message)?)
}

fn verifies(public: &Public, scheme: Scheme, message: &[u8], signature: &[u8]) -> bool {
    let mapping = CRYPTO.provider().signature_verification_algorithms.mapping;
    let found = (mapping.iter()).find(|(own, _)| u16::from(*own) == scheme.code());
    // The first is the one that TLS 1.3 means.
    let algorithm = found.and_then(|(_, algorithms)| algorithms.first());
    algorithm.is_some_and(|it| (it.verify_signature(&public.bits, message, signature)).is_ok())
}

/// A sequence of two integers, which both an RSA public key and an ECDSA signature are.
fn integers(first: &[u8], second: &[u8]) -> der::Result<Vec<u8>> {
    [UintRef::new(first)?, UintRef::new(second)?].to_der()
}

static CRYPTO: LazyLock<Backend> = LazyLock::new(Backend::aws_lc_rs);

const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");

/// Neither TLS nor X.509 signs anything like it.
const PROBE: &[u8] = b"lurkt checks this key pair";

const NO_KEY: &str = "it has no private key with the URI's object and id";
const NO_PUBLIC: &str = "the private key has no public key with the same id; add one to the token";
const AMBIGUOUS: &str =
    "several of its keys fit the URI; give each an id of its own, and name that";
const OTHER_TOKEN: &str = "its manufacturer, model or serial is not the URI's";
const TAKEN: &str = "it has a key with this object or id already; import that, or choose another";
const UNSUPPORTED: &str =
    "a key in a token must be P-256, P-384, Ed25519, or RSA of 2048, 3072 or 4096 bits";
const MISMATCH: &str = "a signature does not fit the key's public key; the object was replaced, or is on another curve";
