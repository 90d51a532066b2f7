//! `lurkt audit verify`.

use std::path::PathBuf;

use lurkt::link::{PublicKey, format_key};
use lurkt_evidence::receipt::{Audit, Finding, Handshake, Receipt, Report};
use serde_json::{Value, json};

use super::{MAX_FILE, Sources, head};
use crate::{
    args::Global,
    certificate::date_of,
    error::{Exit, Result},
    output::{Output, complain, or_dash},
};

#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    sources: Sources,
    /// Follow only this key's chains: NAME or TENANT/NAME
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// A file from `lurkt audit head`, which the receipts must reach; repeat it for more
    #[arg(long, value_name = "FILE")]
    head: Vec<PathBuf>,
    /// The head of an earlier audit, before which no receipt is needed; repeat it for more
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Print each good receipt too, on a line of its own
    #[arg(long)]
    list: bool,
}

impl Verify {
    pub(super) fn run(self, global: &Global) -> Result {
        let policy = global.policy()?.ok_or_else(|| {
            Exit::Usage.because("say what must have signed, with --expect or --policy")
        })?;
        let (output, mut audit) = (global.output(), Audit::new(&policy, self.key.as_deref()));
        for (index, path) in self.from.iter().chain(&self.head).enumerate() {
            let head = head::load(path)?;
            let unusable = |cause| Exit::Usage.because(cause).about(path.display());
            if !audit.follows(&head.key) {
                return Err(unusable("it is of another key than --key"));
            }
            let taken = match index < self.from.len() {
                true => audit.start_at(&head),
                false => audit.reach(&head),
            };
            taken.map_err(|_| unusable("the heads are of two Services; audit one at a time"))?;
        }
        for path in self.sources.list(global)? {
            let (bytes, mut listed) = (super::read(&path, MAX_FILE)?, Ok(()));
            audit.file(&path.display().to_string(), &bytes, |receipt| {
                if self.list && listed.is_ok() {
                    listed = list(output, receipt);
                }
            });
            listed?;
        }
        conclude(output, &audit.finish())
    }
}

fn list(output: Output, receipt: &Receipt) -> Result {
    let handshake = match receipt.handshake {
        Handshake::Full => "full",
        Handshake::Resumed => "resumed",
        Handshake::Tls12 => "tls12",
    };
    let (time, key, engine) = (
        date_of(receipt.time / 1000),
        receipt.full_key(),
        &receipt.engine,
    );
    let (number, random) = (
        receipt.position.sequence,
        hex::encode(receipt.client_random),
    );
    let data = json!({
        "time": time, "key": key, "chain": hex::encode(receipt.position.chain), "receipt": number,
        "engine": engine, "handshake": handshake, "client_random": random,
        "transcript": hex::encode(&receipt.transcript), "accountable": !receipt.escrow.is_empty(),
    });
    output.show(
        &data,
        [format!(
            "{time} {key} {number} {engine} {handshake} {random}"
        )],
    )
}

fn conclude(output: Output, report: &Report) -> Result {
    for file in &report.torn {
        let cause = "ends in an unfinished write, as after a crash or while it is being written";
        complain("warning", &format!("{file} {cause}"));
    }
    let mut problems: Vec<_> = report.findings.iter().map(describe).collect();
    match report.faults - problems.len() as u64 {
        0 => {}
        more => problems.push(format!("and {more} more")),
    }
    if report.chains.is_empty() && problems.is_empty() {
        problems.push("there are no receipts; check the path and --key".into());
    }

    let service = report.service.map(|key| format_key(PublicKey(key)));
    let (mut lines, mut chains) = (
        vec![format!("Service: {}", or_dash(service.as_ref()))],
        vec![],
    );
    for (name, chain) in &report.chains {
        let (key, name, count) = (&chain.key, hex::encode(name), chain.receipts);
        let spki = chain.spki_hash.map(hex::encode);
        let tail = match chain.has_head {
            true => "checked against a head",
            false => "no --head, so a cut-off tail would not show",
        };
        lines.push(format!("{key}, chain {name}: {count} receipts; {tail}"));
        lines.extend(
            spki.iter()
                .map(|spki| format!("  public key (SHA-256): {spki}")),
        );
        chains.push(json!({
            "key": key, "chain": name, "receipts": count, "spki_sha256": spki, "head": chain.has_head,
        }));
    }
    let total: u64 = report.chains.values().map(|chain| chain.receipts).sum();
    lines.push(format!("Verified {total} receipts."));
    let ok = problems.is_empty();
    if ok || output.json {
        let data: Value = json!({
            "ok": ok, "service": service, "receipts": total, "chains": chains, "problems": problems,
        });
        output.show(&data, lines)?;
    }
    let failure = || Exit::Failed.because(format!("the audit failed\n{}", problems.join("\n")));
    ok.then_some(()).ok_or_else(failure)
}

fn describe(finding: &Finding) -> String {
    let receipt = finding.receipt.iter().map(|(key, chain, number)| {
        format!(
            "{}, chain {}, receipt {number}",
            key.escape_debug(),
            hex::encode(chain)
        )
    });
    let place = (finding.place.iter()).map(|(file, offset)| format!("{file}, byte {offset}"));
    let parts: Vec<_> = place
        .chain(receipt)
        .chain([finding.fault.to_string()])
        .collect();
    parts.join(": ")
}
