//! Receipts, and what their tests share.

mod auditing;
mod secrets;
mod storing;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use lurkt::{
    Protection,
    attest::TestRoot,
    link::{Credential, Session},
};
use lurkt_evidence::{
    Policy,
    receipt::{Audit, Entry, Fault, HEADER, Handshake, Head, Receipt, Report, entries},
};
use lurkt_proto::{
    CallError, Mode, Refusal, Reply, Request,
    admin::{Admin, Receipts, Rule, Settings},
    attest::Attest,
    link::Role,
    operate::Operate,
};
use lurkt_server::{Host, Options};
use lurkt_testkit::forge::Call;
use rustix::process::{Pid, Signal, kill_process};
use tokio::task::JoinSet;

use crate::{
    live::{Client, Live, acceptor, until},
    peer::{ALL, identity, import},
    rig::{EPOCH, Rig},
    tls12,
};

async fn attested(options: Options) -> Live {
    let attest = Some(Arc::new(TestRoot(MEASUREMENT)) as _);
    let workers = 4.try_into().unwrap();
    Live::exactly(Options {
        workers,
        host: Host::InProcess,
        attest,
        ..options
    })
    .await
}

async fn add_key(live: &Live, name: &str, mode: Mode, receipts: Receipts) -> Call {
    live.admin(import(name, mode, &identity())).await;
    call_for(live.admin(set(name, receipts)).await)
}

fn call_for(reply: Reply) -> Call {
    let Reply::Key(key) = reply else { panic!() };
    Call::new(&key)
}

fn set(name: &str, receipts: Receipts) -> Admin<'_> {
    let rule = Rule::Receipts(receipts);
    Admin::SetRule { name, rule }
}

fn accountable(seconds: u32) -> Receipts {
    let window = seconds.try_into().unwrap();
    Receipts::Accountable { window }
}

async fn handshakes(engine: &Credential, call: &Call, count: usize) -> Result<(), CallError> {
    let mut session = Session::open(engine).await?;
    for _ in 0..count {
        session.call(&call.request()).await?;
    }
    Ok(())
}

/// A new Service's file of four receipts, and their head.
async fn recorded() -> (Vec<u8>, Head) {
    let live = attested(Options::default()).await;
    let call = add_key(&live, "site", Mode::Active, accountable(60)).await;
    handshakes(&live.enrol("edge", live.tcp()).await, &call, 4)
        .await
        .unwrap();
    (contents(&live).remove(0), head(&live).await)
}

async fn head(live: &Live) -> Head {
    let Reply::Rules(_, next, _) = live.admin(Admin::Rules { name: "site" }).await else {
        panic!()
    };
    let service = live.credential(&live.operator, live.tcp()).service.0;
    Head {
        service,
        key: "site".into(),
        next,
    }
}

fn folder(live: &Live) -> PathBuf {
    live.folder.path().join("state/receipts")
}

fn files(live: &Live) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder(live))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    files.sort();
    files
}

fn contents(live: &Live) -> Vec<Vec<u8>> {
    files(live).iter().map(|it| fs::read(it).unwrap()).collect()
}

fn list(file: &[u8]) -> Vec<Entry> {
    entries(file).map(|(_, entry)| entry.unwrap()).collect()
}

fn policy() -> Policy {
    format!("test:{}", hex::encode(MEASUREMENT))
        .parse()
        .unwrap()
}

/// The good receipts on the disk.
fn receipts(live: &Live) -> Vec<Receipt> {
    let (policy, mut good) = (policy(), Vec::new());
    let mut audit = Audit::new(&policy, None);
    for file in contents(live) {
        audit.file("", &file, |receipt| good.push(receipt.clone()));
    }
    assert_eq!(audit.finish().findings, []);
    good
}

fn audit(files: &[Vec<u8>], head: Option<&Head>) -> Report {
    let policy = policy();
    let mut audit = Audit::new(&policy, None);
    head.iter().for_each(|head| audit.reach(head).unwrap());
    files.iter().for_each(|file| audit.file("", file, |_| ()));
    audit.finish()
}

/// Each fault, with the number of its receipt.
fn faults(report: &Report) -> Vec<(u64, Fault)> {
    let findings = report.findings.iter().cloned();
    findings
        .map(|it| (it.receipt.unwrap().2, it.fault))
        .collect()
}

fn counts(report: &Report) -> Vec<u64> {
    report.chains.values().map(|chain| chain.receipts).collect()
}

const MEASUREMENT: [u8; 32] = [7; 32];
