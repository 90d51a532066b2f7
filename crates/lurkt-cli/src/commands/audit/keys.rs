//! `lurkt audit keys`.

use std::path::PathBuf;

use lurkt_evidence::{
    Expectation,
    receipt::{Entry, Receipt, Unreadable, entries},
};
use lurkt_host::files;
use lurkt_proto::{
    Buffer, CallError, Refusal, Reply, Request,
    admin::{Admin, Receipts, Secrets},
};
use serde_json::json;

use super::{MAX_FILE, Sources};
use crate::{
    args::Global,
    error::{Error, Exit, Result},
    output::complain,
};

#[derive(clap::Args)]
pub(crate) struct Keys {
    /// The key
    name: String,
    #[command(flatten)]
    sources: Sources,
    /// Only the connection whose ClientHello had this random
    #[arg(long, value_name = "HEX", value_parser = random)]
    client_random: Option<[u8; 32]>,
    /// The key log to write, which must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Keys {
    pub(super) fn run(self, global: &Global) -> Result {
        let (paths, name) = (self.sources.list(global)?, &*self.name);
        let client = super::running(global)?;
        let (Receipts::Accountable { window }, _) = super::ledger(&client, name)? else {
            let cause = "it is not accountable, so the Service keeps no secret of its handshakes";
            return Err(Exit::Refused.because(cause).about(name));
        };
        // Each question is a line in the audit log, so none is asked about what is long gone.
        let reach = 1000 * (u64::from(window.get()) + Expectation::CLOCK_SKEW);
        let (tenant, since) = (
            client.status()?.tenant,
            lurkt_host::now().saturating_sub(reach),
        );
        let wanted = |receipt: &Receipt| {
            (&*receipt.tenant, &*receipt.key) == (&*tenant, name)
                && (self.client_random).is_none_or(|random| random == receipt.client_random)
        };

        let (mut log, mut recovered, mut gone) = (Buffer::default(), 0_u64, 0_u64);
        for path in paths {
            let mut damaged = false;
            for (_, entry) in entries(&super::read(&path, MAX_FILE)?) {
                let receipt = match entry {
                    Ok(Entry::Evidence(_)) | Err(Unreadable::Torn) => continue,
                    Ok(Entry::Receipt(signed)) => signed.unverified().ok(),
                    Err(_) => None,
                };
                damaged |= receipt.is_none();
                let Some(Receipt { escrow, time, .. }) = &receipt.filter(wanted) else {
                    continue;
                };
                if escrow.is_empty() || *time < since {
                    gone += 1;
                    continue;
                }
                match client.call(&Request::Admin(Admin::Recover { name, escrow })) {
                    Ok(Reply::Secrets(secrets)) => {
                        write_lines(&secrets, &mut log);
                        recovered += 1;
                    }
                    Err(CallError::Refused(Refusal::NotRecoverable)) => gone += 1,
                    other => return Err(other.err().unwrap_or(CallError::BadReply).into()),
                }
            }
            if damaged {
                let advice = "does not read whole; check it with `lurkt audit verify`";
                complain("warning", &format!("{} {advice}", path.display()));
            }
        }
        match (recovered, gone) {
            (0, 0) => return Err(Exit::Input.because("no receipt matches").about(name)),
            (0, _) => return Err(Exit::Refused.because(Refusal::NotRecoverable).about(name)),
            _ => files::create(&self.out, &log).map_err(|it| Error::writing(&self.out, &it))?,
        }
        let file = self.out.display().to_string();
        global.output().show(
            &json!({ "recovered": recovered, "gone": gone, "file": file }),
            [format!(
                "Handshakes recovered: {recovered}; out of reach: {gone}. {file} decrypts their traffic: keep it secret."
            )],
        )
    }
}

/// The SSLKEYLOGFILE format (RFC 9850).
fn write_lines(secrets: &Secrets, log: &mut Buffer) {
    for (label, secret) in [
        ("CLIENT_HANDSHAKE_TRAFFIC_SECRET", &secrets.client_handshake),
        ("SERVER_HANDSHAKE_TRAFFIC_SECRET", &secrets.server_handshake),
        ("CLIENT_TRAFFIC_SECRET_0", &secrets.client_traffic),
        ("SERVER_TRAFFIC_SECRET_0", &secrets.server_traffic),
        ("EXPORTER_SECRET", &secrets.exporter),
    ] {
        log.extend(format!("{label} {} ", hex::encode(secrets.client_random)).as_bytes());
        hex::encode_to_slice(&**secret, log.grow(2 * secret.len())).expect("two digits to a byte");
        log.extend(b"\n");
    }
}

fn random(text: &str) -> std::result::Result<[u8; 32], &'static str> {
    hex::FromHex::from_hex(text.replace(':', "")).map_err(|_| "write 64 hexadecimal digits")
}
