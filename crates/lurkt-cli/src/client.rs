//! An administrator's link: to a remote Service, to the folder's, or to a private one.

use std::{cell::RefCell, time::Duration};

use lurkt::{
    attest::{Claims, Verified},
    link::{Connector, Credential, PublicKey, Session},
};
use lurkt_proto::{
    CallError, KeyInfo, Refusal, Reply, Request,
    admin::Admin,
    link::{Member, Status},
};
use lurkt_server::{Error::Locked, Server};
use tokio::{net::UnixStream, runtime::Runtime, time::timeout};
use tracing::level_filters::LevelFilter;

use crate::{
    args::Global,
    error::{Exit, Result},
    folder::{Folder, HANDOVER, Patience, Turn},
};

pub(crate) struct Client {
    session: RefCell<Session>,
    service: PublicKey,
    /// What the Service has proved on this link, if there is a policy.
    verified: Option<Verified>,
    /// A Service that was started for this command alone.
    private: Option<(Server, Turn)>,
    runtime: Runtime,
}

impl Client {
    /// With a policy, nothing but the request for evidence is sent until the Service has met it.
    pub(crate) fn open(global: &Global) -> Result<Self> {
        let policy = global.policy()?;
        crate::log_to_stderr(LevelFilter::ERROR);
        let runtime = crate::runtime()?;
        let (credential, (session, private)) = match global.remote() {
            Some(file) => {
                let credential = Credential::load(file)?;
                let session = runtime.block_on(Session::open(&credential))?;
                (credential, (session, None))
            }
            None => {
                let folder = Folder::named(global)?;
                let credential = credential_for(&folder, global)?;
                let connector = Connector::new(credential.service, &credential.identity);
                (credential, runtime.block_on(local(&folder, &connector))?)
            }
        };
        let mut client = Self {
            session: RefCell::new(session),
            service: credential.service,
            verified: None,
            private,
            runtime,
        };
        if let Some(policy) = &policy {
            let verify = client.session.get_mut().verify(policy);
            client.verified = Some(client.runtime.block_on(verify)?);
        }
        match client.status()?.admin {
            true => Ok(client),
            false => {
                Err(Exit::Refused.because("this is an Engine's credential; use an administrator's"))
            }
        }
    }

    /// The key by which members know the Service.
    pub(crate) fn service(&self) -> PublicKey {
        self.service
    }

    pub(crate) fn is_private(&self) -> bool {
        self.private.is_some()
    }

    /// Whether the Service has met a policy.
    pub(crate) fn is_verified(&self) -> bool {
        self.verified.is_some()
    }

    /// What the Service's evidence says, if it has any.
    pub(crate) fn claims(&self) -> std::result::Result<Option<Claims>, CallError> {
        match &self.verified {
            Some(verified) => Ok(Some(verified.claims().clone())),
            None => self
                .runtime
                .block_on(self.session.borrow_mut().unjudged_claims()),
        }
    }

    /// Makes a call, again and again while the Service is storing another's change.
    pub(crate) fn call(&self, request: &Request<'_>) -> std::result::Result<Reply, CallError> {
        let (session, patience) = (&mut *self.session.borrow_mut(), Patience::new(BUSY_WAIT));
        self.runtime.block_on(async {
            loop {
                match session.call(request).await {
                    Err(CallError::Refused(Refusal::Busy)) if patience.pause().await => {}
                    outcome => return outcome,
                }
            }
        })
    }

    pub(crate) fn admin(&self, request: Admin<'_>) -> Result<Reply> {
        Ok(self.call(&Request::Admin(request))?)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        match self.call(&Request::Status)? {
            Reply::Status(status) => Ok(status),
            _ => Err(CallError::BadReply.into()),
        }
    }

    pub(crate) fn keys(&self) -> Result<Vec<KeyInfo>> {
        Ok(self.runtime.block_on(self.session.borrow_mut().keys())?)
    }

    pub(crate) fn members(&self, tenant: Option<&str>) -> Result<Vec<Member>> {
        Ok(self
            .runtime
            .block_on(self.session.borrow_mut().members(tenant))?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some((server, _turn)) = self.private.take() {
            self.runtime.block_on(server.shutdown());
        }
    }
}

fn credential_for(folder: &Folder, global: &Global) -> Result<Credential> {
    let (meta, operator) = (folder.meta()?, folder.operator());
    if global.credential.is_none() && !operator.exists() {
        return Err(Exit::Usage.because(
            "the state folder holds no operator's credential; name yours with --credential FILE",
        ));
    }
    let file = global.credential.as_ref().unwrap_or(&operator);
    let credential = Credential::load(file)?;
    if credential.service != meta.service {
        let problem = format!(
            "it is for another Service than the one in {}",
            folder.path.display()
        );
        return Err(Exit::Input.because(problem).about(file.display()));
    }
    Ok(credential)
}

/// A link to the folder's Service, which is started if there is none.
async fn local(
    folder: &Folder,
    connector: &Connector,
) -> Result<(Session, Option<(Server, Turn)>)> {
    let mut turn = folder.turn().await?;
    let patience = Patience::new(HANDOVER);
    let mut private = None;
    loop {
        if let Some(socket) = folder.connect(&turn).await? {
            if let Some(server) = private {
                return Ok((link(connector, socket).await?, Some((server, turn))));
            }
            drop(turn);
            match link(connector, socket).await {
                // It may have been stopping.
                Err(_) if patience.pause().await => turn = folder.turn().await?,
                session => return Ok((session?, None)),
            }
        } else {
            let mut options = folder.reopening(&folder.placement()?)?;
            options.tokens = folder.tokens()?;
            match Server::start(&folder.path, options).await {
                Err(Locked(_)) if patience.pause().await => {}
                server => private = Some(server?),
            }
        }
    }
}

async fn link(connector: &Connector, socket: UnixStream) -> Result<Session> {
    let stream = timeout(HANDOVER, connector.over(socket)).await;
    let stream = stream.map_err(|_| CallError::Timeout)?;
    let stream = stream.map_err(|error| CallError::Unavailable(error.to_string()))?;
    Ok(Session::over(stream))
}

const BUSY_WAIT: Duration = Duration::from_secs(60);
