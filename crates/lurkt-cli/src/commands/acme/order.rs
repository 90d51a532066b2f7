//! One order, from its authorizations to its certificate (RFC 8555, 7.4).

use std::time::Duration;

use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeStatus, Error, Identifier,
    NewOrder, Order, OrderStatus, RetryPolicy,
};
use lurkt_proto::KeyInfo;

use super::{job::Job, proof::Proof, schedule::now};
use crate::error::Result;

impl Job<'_> {
    /// The chain that the CA gives for the DER `request`, in PEM.
    pub(super) fn order(
        &self,
        account: &Account,
        key: &KeyInfo,
        request: &[u8],
        replaces: Option<CertificateIdentifier<'_>>,
    ) -> Result<String> {
        let mut order = self.ca(self.place(account, replaces))?;
        let proofs = self.ca(self.proofs(&mut order))?;
        let mut validate = || self.ca(self.validate(&mut order));
        match proofs.is_empty() {
            true => validate()?,
            false => self.publishing(key, &proofs, validate)?,
        }
        self.ca(order.finalize_csr(request))?;
        self.ca(order.poll_certificate(&POLLING))
    }

    async fn place(
        &self,
        account: &Account,
        replaces: Option<CertificateIdentifier<'_>>,
    ) -> std::result::Result<Order, Error> {
        let names: Vec<_> = self.names.iter().cloned().map(Identifier::Dns).collect();
        if let Some(old) = replaces {
            match account
                .new_order(&NewOrder::new(&names).replaces(old))
                .await
            {
                // It may be another account's or claimed by a failed order, or the CA may ignore it.
                Err(error) if !is_rate_limit(&error) && self.http.refused_until() <= now() => {}
                placed => return placed,
            }
        }
        account.new_order(&NewOrder::new(&names)).await
    }

    /// What the CA still wants proved.
    async fn proofs(&self, order: &mut Order) -> std::result::Result<Vec<Proof>, Error> {
        let unasked = || Error::Other("it wants proof of a name that was not ordered".into());
        if order.state().authorizations.len() > self.names.len() {
            return Err(unasked());
        }
        let (mut proofs, mut all) = (Vec::new(), order.authorizations());
        while let Some(mut authorization) = all.next().await.transpose()? {
            // Only the user's own names reach a hook or the Engines.
            let name = authorization.identifier().to_string();
            if !self.names.contains(&name) {
                return Err(unasked());
            }
            if authorization.status != AuthorizationStatus::Pending {
                continue;
            }
            let challenge = authorization.challenge(self.challenge_type());
            let challenge = challenge.ok_or_else(|| {
                let advice = match self.args.dns_hook {
                    Some(_) => "DNS-01; leave out --dns-hook",
                    None => "TLS-ALPN-01; give --dns-hook",
                };
                Error::Other(format!("for {name} it does not offer {advice}").into())
            })?;
            proofs.push(Proof {
                name: name.trim_start_matches("*.").to_owned(),
                authorization: challenge.key_authorization(),
            });
        }
        Ok(proofs)
    }

    /// Tells the CA to look, and waits for its verdict.
    async fn validate(&self, order: &mut Order) -> std::result::Result<(), Error> {
        let mut all = order.authorizations();
        while let Some(mut authorization) = all.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending
                && let Some(mut challenge) = authorization.challenge(self.challenge_type())
                && challenge.status == ChallengeStatus::Pending
            {
                challenge.set_ready().await?;
            }
        }
        let vague = match order.poll_ready(&POLLING).await {
            Ok(OrderStatus::Ready) => return Ok(()),
            Ok(_) => Error::Other("it found the order invalid".into()),
            Err(error) if order.state().status == OrderStatus::Invalid => error,
            Err(error) => return Err(error),
        };
        // The reason is with the challenge that failed.
        let mut all = order.authorizations();
        while let Some(mut authorization) = all.next().await.transpose()? {
            let state = authorization.refresh().await?;
            if let Some(problem) = state.challenges.iter().find_map(|it| it.error.as_ref()) {
                let name = state.identifier();
                let message = format!("it could not validate {name}: {problem}");
                return Err(Error::Other(message.into()));
            }
        }
        Err(vague)
    }
}

fn is_rate_limit(error: &Error) -> bool {
    matches!(error, Error::Api(problem) if problem.r#type.as_deref() == Some(RATE_LIMITED))
}

const POLLING: RetryPolicy = RetryPolicy::new()
    .backoff(1.5)
    .timeout(Duration::from_secs(300));
const RATE_LIMITED: &str = "urn:ietf:params:acme:error:rateLimited";
