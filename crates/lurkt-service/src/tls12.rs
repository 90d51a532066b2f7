//! TLS 1.2 with ECDHE, for keys that opt in. The Service checks freshness and signs, and no more.

use lurkt_crypto::Signing;
use lurkt_proto::{Group, Refusal, Reply, Signature, Tls12, hello::ClientHello, tls12_random};
use ring::digest;

use crate::{Context, Service, admin::x509_body, require, schedule::block};

impl Service {
    /// Signs a ServerKeyExchange (RFC 8422, 5.4) that it has written itself.
    pub(crate) fn sign_tls12(
        &self,
        context: Context<'_>,
        request: Tls12<'_>,
    ) -> Result<Reply, Refusal> {
        let Tls12 {
            group,
            share,
            scheme,
            ..
        } = request;
        let key = context.key(request.key)?;
        require(key.info.tls12, Refusal::Tls12)?;
        let client = ClientHello::parse(request.hello)?;
        require(
            client.groups.contains(group.code()) && client.schemes.contains(scheme.code()),
            Refusal::NotOffered,
        )?;
        require(
            group != Group::X25519MlKem768 && share.len() == group.server_share_len(),
            Refusal::BadShare,
        )?;

        let random = tls12_random(request.nonce.server_random());
        let [high, low] = group.code().to_be_bytes();
        let parameters = [NAMED_CURVE, high, low, share.len() as u8];
        let message = &[client.random, &random, &parameters, share].concat();
        // An Engine chooses the first and last bytes, enough to make a request for a certificate.
        require(x509_body(message).is_err(), Refusal::MalformedHello)?;
        let key = &*key.private(&self.crypto)?;
        let bytes = self
            .crypto
            .sign(&[Signing {
                key,
                scheme,
                message,
            }])
            .pop()
            .ok_or(Refusal::Internal)??;
        let hash = block(digest::digest(&digest::SHA256, message));
        Ok(Reply::Signed(Signature { hash, bytes }))
    }
}

const NAMED_CURVE: u8 = 3;
