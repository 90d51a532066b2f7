//! `lurkt time`.

use std::{
    num::{NonZeroU8, NonZeroU32},
    thread,
    time::{Duration, Instant},
};

use base64ct::{Base64, Encoding};
use clap::{Args, Subcommand};
use lurkt::link::{Address, PublicKey};
use lurkt_proto::{
    CallError, Reply,
    admin::{Admin, Overview},
    limits,
    time::{TimePolicy, TimeServer},
};
use serde_json::json;

use super::engine;
use crate::{
    args::Global,
    certificate::date_of,
    client::Client,
    duration,
    error::{Exit, Result},
    output::Output,
};

#[derive(Subcommand)]
pub(crate) enum Time {
    /// Choose the Roughtime servers, if they answer
    Set(Set),
    /// Show the Service's time, and where it comes from
    Show,
    /// Go back to the host's clock
    Off,
}

#[derive(Args)]
pub(crate) struct Set {
    /// A server's UDP address and its public key; repeat it for each
    #[arg(long, value_name = "HOST:PORT=BASE64KEY", required = true, value_parser = server)]
    server: Vec<TimeServer>,
    /// How many of them must agree [default: a majority]
    #[arg(long, value_name = "N")]
    quorum: Option<NonZeroU8>,
    /// For how long one answer lasts
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = max_age)]
    max_age: NonZeroU32,
    /// For how many handshakes
    #[arg(long, value_name = "N", default_value = "1000000")]
    handshakes: NonZeroU32,
}

impl Time {
    pub(crate) fn run(self, global: &Global) -> Result {
        let wanted = match self {
            Self::Set(set) => Some(set.policy()?),
            Self::Off => None,
            Self::Show => {
                let client = &Client::open(global)?;
                // A private Service has only just sent its first queries.
                let wait = CONFIRM / 2 * u32::from(client.is_private());
                return show(client, global.output(), &overview(client, wait)?);
            }
        };
        let client = &Client::open(global)?;
        let before = overview(client, Duration::ZERO)?.service.time;
        client.admin(Admin::SetTime(wanted))?;
        let after = overview(client, CONFIRM)?;
        if !after.time.trusted {
            let error = Exit::Failed.because(
                "too few of the servers gave the same time; check their addresses and keys, and that the Service's host can reach them over UDP",
            );
            return Err(match client.admin(Admin::SetTime(before)) {
                Ok(_) => error.advise("the setting is as it was"),
                Err(cause) => {
                    error.advise(format!("they stay set until `lurkt time off`: {cause}"))
                }
            });
        }
        show(client, global.output(), &after)
    }
}

impl Set {
    fn policy(self) -> Result<TimePolicy> {
        let (servers, wrong) = (self.server, |text| Err(Exit::Usage.because(text)));
        let count = servers.len();
        if count > limits::TIME_SERVERS {
            return wrong(format!("name at most {} servers", limits::TIME_SERVERS));
        }
        for (index, server) in servers.iter().enumerate() {
            if let Some(twin) = servers[..index].iter().find(|it| it.key == server.key) {
                let (first, second) = (&twin.address, &server.address);
                return wrong(format!(
                    "{first} and {second} have the same key; name only one"
                ));
            }
        }
        let majority = NonZeroU8::MIN.saturating_add(count as u8 / 2);
        let quorum = self.quorum.unwrap_or(majority);
        if usize::from(quorum.get()) > count {
            return wrong(format!(
                "--quorum can be at most {count}, the number of servers"
            ));
        }
        Ok(TimePolicy {
            servers,
            quorum,
            max_age: self.max_age,
            handshakes: self.handshakes,
        })
    }
}

/// Waits up to `patience` for the time to be trusted.
fn overview(client: &Client, patience: Duration) -> Result<Overview> {
    let start = Instant::now();
    loop {
        let Reply::Overview(overview) = client.admin(Admin::Overview)? else {
            return Err(CallError::BadReply.into());
        };
        if overview.time.trusted || start.elapsed() >= patience {
            return Ok(*overview);
        }
        thread::sleep(Duration::from_millis(50));
    }
}

fn show(client: &Client, output: Output, overview: &Overview) -> Result {
    let now = date_of(overview.time.now / 1000);
    let Some(policy) = &overview.service.time else {
        let line = format!("Time: {now}, the host's word; signed time is off");
        return output.show(&json!({ "time": now, "state": "off" }), [line]);
    };
    let (state, source) = match overview.time.trusted {
        true => ("signed", "signed"),
        false => (
            "missing",
            "the host's word; tickets and grants that expire do not work until the servers answer",
        ),
    };
    let mut lines = vec![format!("Time: {now}, {source}")];
    let mut servers = Vec::new();
    for TimeServer { address, key } in &policy.servers {
        let key = Base64::encode_string(&key.0);
        lines.push(format!("Server: {address}={key}"));
        servers.push(json!({ "address": address, "key": key }));
    }
    lines.push(format!("Quorum: {} of {}", policy.quorum, servers.len()));
    let (age, handshakes) = (duration::format(policy.max_age), policy.handshakes);
    lines.push(format!("An answer lasts: {age} or {handshakes} handshakes"));
    let endless = engine::endless(client)?;
    if !endless.is_empty() {
        lines.push(format!("Grants that never expire: {}", endless.join(", ")));
        lines.push(
            "An earlier state can bring those back after a revocation; see `lurkt engine set NAME --expires`.".into(),
        );
    }
    let data = json!({
        "time": now,
        "state": state,
        "servers": servers,
        "quorum": policy.quorum,
        "max_age": policy.max_age,
        "handshakes": handshakes,
        "never_expire": endless,
    });
    output.show(&data, lines)
}

fn server(text: &str) -> std::result::Result<TimeServer, &'static str> {
    let (address, key) = text.split_once('=').ok_or("write HOST:PORT=BASE64KEY")?;
    let Ok(Address::Tcp(address)) = address.parse() else {
        return Err("write the address as HOST:PORT or [IPV6]:PORT, then = and the key");
    };
    let key = Base64::decode_vec(key).ok();
    let key = key.and_then(|key| key.try_into().ok()).map(PublicKey);
    let key = key.ok_or("write the key as 44 characters of base64, the last of them =")?;
    Ok(TimeServer { address, key })
}

/// The next answer is due after a quarter of it, and needs room for a few attempts.
fn max_age(text: &str) -> std::result::Result<NonZeroU32, &'static str> {
    let seconds = duration::parse(text).filter(|seconds| seconds.get() >= 10);
    seconds.ok_or("write a time from 10s up with its unit, such as 15m or 1h")
}

/// Long enough for a lost datagram, after a round for the earlier servers.
const CONFIRM: Duration = Duration::from_secs(10);
