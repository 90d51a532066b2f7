//! A link on which one call is made at a time, as an administrator does.

use std::time::Duration;

use lurkt_evidence::{Claim, Claims, Policy, Presentation, Role};
use lurkt_proto::{
    Buffer, CallError, KeyInfo, Refusal, Reply, Request,
    admin::Admin,
    attest::Attest,
    frame::{self, Frame},
    limits,
    link::Member,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Connector, Credential, Stream};
use crate::attest::{Verified, Verifier, binding};

/// A link for one call at a time. After an error other than a refusal, open another.
pub struct Session {
    stream: Stream,
    last_id: u32,
    /// Why the Service is not trusted, from the start of a verification until one passes.
    distrust: Option<CallError>,
}

impl Session {
    /// How long a call may take. Making an RSA key can take many seconds.
    pub const TIMEOUT: Duration = Duration::from_secs(150);

    /// Opens a link to the first of the credential's addresses that answers.
    pub async fn open(credential: &Credential) -> Result<Self, CallError> {
        let connector = Connector::new(credential.service, &credential.identity);
        let mut causes = Vec::new();
        for address in &credential.addresses {
            match tokio::time::timeout(CONNECT_TIMEOUT, connector.connect(address)).await {
                Ok(Ok(stream)) => return Ok(Self::over(stream)),
                Ok(Err(error)) => causes.push(format!("{address}: {error}")),
                Err(_) => causes.push(format!("{address}: no answer")),
            }
        }
        Err(CallError::Unavailable(causes.join("; ")))
    }

    /// Uses a link that is already open.
    pub fn over(stream: Stream) -> Self {
        Self {
            stream,
            last_id: 0,
            distrust: None,
        }
    }

    /// Checks that the Service at the other end of this very link meets `policy`. Do this before
    /// sending it a key. Unless it passes, the session sends no administrative request any more.
    pub async fn verify(&mut self, policy: &Policy) -> Result<Verified, CallError> {
        self.distrust = Some(
            Claim::Missing
                .because("the Service did not send any")
                .into(),
        );
        let presentation = self.prove().await?;
        let bound = binding(self.stream.get_ref().1, Role::Service)?;
        let verdict =
            Verifier::new(policy.clone()).verify(presentation, &[], Role::Service, &bound);
        self.distrust = verdict.as_ref().err().cloned().map(CallError::from);
        Ok(verdict?)
    }

    /// What the Service's evidence says, if it has any. It is bound to this link, but no policy
    /// has judged it: anyone can make such claims with a TPM of their own.
    pub async fn unjudged_claims(&mut self) -> Result<Option<Claims>, CallError> {
        let Some(Presentation { proof, evidence }) = self.prove().await? else {
            return Ok(None);
        };
        let claims = evidence
            .ok_or(CallError::BadReply)?
            .verify(lurkt_host::now() / 1000)?;
        proof.check(
            &claims,
            Role::Service,
            &binding(self.stream.get_ref().1, Role::Service)?,
        )?;
        Ok(Some(claims))
    }

    /// Makes a call. If it fails other than by a refusal, a change may or may not have been made.
    pub async fn call(&mut self, request: &Request<'_>) -> Result<Reply, CallError> {
        if let (Some(error), Request::Admin(_)) = (&self.distrust, request) {
            return Err(error.clone());
        }
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let mut bytes = Buffer::default();
        lurkt_host::queue::encode(&mut bytes, self.last_id, request)?;
        let exchange = tokio::time::timeout(Self::TIMEOUT, self.exchange(bytes));
        exchange.await.unwrap_or(Err(CallError::Timeout))
    }

    /// Every key that this member may see, by name.
    pub async fn keys(&mut self) -> Result<Vec<KeyInfo>, CallError> {
        let mut keys: Vec<KeyInfo> = Vec::new();
        loop {
            let after = keys.last().map_or("", |key| &key.name);
            match self.call(&Request::Keys { after }).await? {
                Reply::Keys(page) if page.is_empty() => break,
                Reply::Keys(page) if keys.len() <= 2 * limits::TENANT_KEYS => keys.extend(page),
                _ => return Err(CallError::BadReply),
            }
        }
        keys.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(keys)
    }

    /// Every member of this administrator's tenant, or for an operator of another, by name.
    pub async fn members(&mut self, tenant: Option<&str>) -> Result<Vec<Member>, CallError> {
        let mut members: Vec<Member> = Vec::new();
        loop {
            let after = members.last().map_or("", |member| &member.name);
            match self
                .call(&Request::Admin(Admin::Members { tenant, after }))
                .await?
            {
                Reply::Members(page) if page.is_empty() => break,
                Reply::Members(page) if members.len() <= limits::TENANT_MEMBERS => {
                    members.extend(page)
                }
                _ => return Err(CallError::BadReply),
            }
        }
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }

    async fn prove(&mut self) -> Result<Option<Presentation>, CallError> {
        match self
            .call(&Request::Attest(Attest::Prove { known: None }))
            .await
        {
            Ok(Reply::Presentation(presentation)) => Ok(presentation),
            // A Service that is older than attestation.
            Err(CallError::Refused(Refusal::MalformedRequest)) => Ok(None),
            other => other.and(Err(CallError::BadReply)),
        }
    }

    async fn exchange(&mut self, mut bytes: Buffer) -> Result<Reply, CallError> {
        // A Service that has closed the link may have said why first, so read in any case.
        let _ = self
            .stream
            .write_all(&bytes)
            .await
            .and(self.stream.flush().await);
        bytes.clear();
        loop {
            if let Some(frame) =
                Frame::first(&bytes, limits::ANSWER).map_err(|_| CallError::BadReply)?
            {
                return self.check(&frame);
            }
            let start = bytes.len();
            match self.stream.read(bytes.grow(16 * 1024)).await {
                Ok(len @ 1..) => bytes.truncate(start + len),
                _ => return Err(CallError::Unavailable("it closed the link".into())),
            }
        }
    }

    /// An answer with id 0 is about the link as a whole.
    fn check(&self, frame: &frame::Frame<'_>) -> Result<Reply, CallError> {
        let reply = lurkt_host::decode(frame)?;
        (frame.id == self.last_id)
            .then_some(reply)
            .ok_or(CallError::BadReply)
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
