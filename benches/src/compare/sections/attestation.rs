//! What attestation adds to a handshake at each end, and what the first sight of a quote costs.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use lurkt::{
    Acceptor, KeyKind,
    attest::{Connector, Expectation, Kind, Policy, Quote, Root, RootError},
};
use lurkt_evidence::{sha256, tpm};
use lurkt_testkit::{Authority, Flights, TestHost, client_provider};
use nix::time::ClockId;
use rustls::{HandshakeKind, NamedGroup, client::Resumption};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    runtime::{Builder, Runtime},
};
use tokio_rustls::TlsConnector;

use crate::{
    SERVER_NAME,
    compare::{
        bench::Bench,
        cpus::Placement,
        report::{Cell, Figure, Table, Target, Unit, micros},
    },
    handshakes::{PIPE_CAPACITY, time_in_polls},
    server::lurkt_config,
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let both = || Ok(vec![handshakes(bench)?, quotes(bench)?]);
    Placement::Pinned.server()?.run(both)
}

fn handshakes(bench: &Bench) -> Result<Table> {
    let identity = Authority::shared().issue(KeyKind::P256, &[SERVER_NAME]);
    let service = TestHost::InProcess.builder().key(identity.key()).start()?;
    let root = Arc::new(SoftTpm(EcdsaKeyPair::generate(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
    )?));
    let policy = Policy::new(vec![Expectation {
        measurements: vec![root.quote(&[0; 64], None)?.verify(0)?.0.measurement],
        ..Expectation::new(Kind::Tpm)
    }])?;
    service.attest(root)?;
    let server = service.acceptor(lurkt_config(&service))?;
    let runtime = Builder::new_current_thread().enable_time().build()?;

    let columns = [
        "Server, plain",
        "Server, attested",
        "Server ratio",
        "Client, plain",
        "Client, attested",
        "Client ratio",
        "Round trips added",
    ];
    let mut table = Table::new("attestation", "Handshake", columns);
    for (name, group, kind, cached) in ROWS {
        if !bench.args.keeps_row(name) {
            continue;
        }
        let mut provider = client_provider();
        provider.kx_groups.retain(|known| known.name() == group);
        let config = || {
            let mut config = (Authority::shared().client(provider.clone())).with_no_client_auth();
            if kind == HandshakeKind::Full {
                config.resumption = Resumption::disabled();
            }
            config
        };
        let attested = || Client::Attested(Connector::new(config(), policy.clone()));
        let clients = [Client::Plain(Arc::new(config()).into()), attested()];
        for client in &clients {
            client.meet(&server, &runtime, HandshakeKind::Full)?;
        }
        // The two take turns at each handshake, so that both meet the same noise.
        let samples = bench.repeat(name, || {
            let (start, mut sums, mut count) = (Instant::now(), [[0.0; 3]; 2], 0.0);
            while start.elapsed() < bench.window(400) {
                let new = (!cached).then(attested);
                let pair = [&clients[0], new.as_ref().unwrap_or(&clients[1])];
                for (client, sums) in pair.iter().zip(&mut sums) {
                    let costs = client.meet(&server, &runtime, kind)?;
                    sums.iter_mut()
                        .zip(costs)
                        .for_each(|(sum, cost)| *sum += cost);
                }
                count += 1.0;
            }
            Ok(sums.map(|sums| sums.map(|sum| sum / count)))
        })?;
        let end = |end: usize| {
            let [plain, attested] =
                [0, 1].map(|i| Figure::of(Unit::Micros, &samples, |it| it[i][end]));
            let ratio = attested
                .over(&plain)
                .target(cached.then_some(Target::AtMost(1.5)));
            [plain, attested, ratio]
        };
        let added = samples
            .iter()
            .map(|[plain, attested]| attested[2] - plain[2]);
        let added = Figure::new(Unit::Count, added.reduce(f64::max)).target(Target::AtMost(0.0));
        table.push(name, end(0).into_iter().chain(end(1)).chain([added]));
    }
    Ok(table)
}

fn quotes(bench: &Bench) -> Result<Table> {
    let mut table = Table::new("attestation-quotes", "Quote", ["Bytes", "Verification"]);
    let tpm = SoftTpm(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?);
    let quotes = [(tpm.quote(&[0; 64], None)?, 0)].into_iter();
    #[cfg(feature = "vendors")]
    let quotes = quotes.chain(vendors()?.map(|quote| (quote, samples::NOW)));
    for (quote, now) in quotes.filter(|(quote, _)| bench.args.keeps_row(quote.kind.name())) {
        let times = bench.repeat(quote.kind.name(), || {
            let (start, count) = (cpu_time(), 20);
            (0..count).try_for_each(|_| quote.verify(now).map(drop))?;
            Ok(micros((cpu_time() - start) / count))
        })?;
        let len = Figure::new(
            Unit::Count,
            [(quote.body.len() + quote.support.len()) as f64],
        );
        table.push(
            quote.kind,
            [len, Figure::new(Unit::Micros, times)].map(Cell::from),
        );
    }
    Ok(table)
}

#[cfg(feature = "vendors")]
#[allow(dead_code)]
#[path = "../../../../crates/lurkt-evidence/tests/vendors/samples.rs"]
mod samples;

/// Real quotes, from the packages that ship them.
#[cfg(feature = "vendors")]
fn vendors() -> Result<[Quote; 3]> {
    use self::samples::{amd, authority, intel, read, snp_report};
    let dcap = |kind: Kind| -> Result<_> {
        let collateral = read(intel(&format!("{kind}_quote_collateral.json")));
        let body = read(intel(&format!("{kind}_quote")));
        Ok(Quote::dcap(
            kind,
            body,
            serde_json::from_slice(&collateral)?,
        ))
    };
    let (ask, vcek) = (authority("milan", "ask"), read(amd("vcek_milan.der")));
    Ok([
        dcap(Kind::Sgx)?,
        dcap(Kind::Tdx)?,
        Quote::snp(snp_report(), &ask, &vcek),
    ])
}

enum Client {
    Plain(TlsConnector),
    Attested(Connector),
}

impl Client {
    /// One connection, from its start to its close: the server's microseconds, the client's, and
    /// the round trips before the client could send.
    fn meet(&self, server: &Acceptor, runtime: &Runtime, kind: HandshakeKind) -> Result<[f64; 3]> {
        let ((near, far), flights) = (duplex(PIPE_CAPACITY), Flights::default());
        let client = time_in_polls(cpu_time, async {
            let name = SERVER_NAME.try_into()?;
            let mut stream = match self {
                Self::Plain(connector) => connector.connect(name, near).await?,
                Self::Attested(connector) => connector.connect(name, near).await?.0,
            };
            let round_trips = flights.count();
            ensure!(stream.read(&mut [0]).await? == 0, "the server sent data");
            let found = stream.get_ref().1.handshake_kind();
            ensure!(
                found == Some(kind),
                "the handshake was {found:?}, not {kind:?}"
            );
            Ok(round_trips)
        });
        let server = time_in_polls(cpu_time, async {
            let mut stream = server.accept(flights.watch(far)).await?;
            stream.shutdown().await.context("the client has gone")
        });
        let (client, server) = runtime.block_on(async { tokio::join!(biased; client, server) });
        let round_trips = client.0?;
        server.0?;
        Ok([micros(server.1), micros(client.1), round_trips as f64])
    }
}

fn cpu_time() -> Duration {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.expect("Linux has this clock").into()
}

/// Signs quotes of four PCRs as a TPM does, so that verifying them takes as long.
#[derive(Debug)]
struct SoftTpm(EcdsaKeyPair);

impl Root for SoftTpm {
    fn quote(&self, data: &[u8; 64], _: Option<&[u8]>) -> Result<Quote, RootError> {
        let pcrs = BTreeMap::from([0, 2, 4, 7].map(|index| (index, [0; 32])));
        // A `TPMS_ATTEST`: its type and signer, the data, the clock, the selection and its digest.
        let attest = [
            &b"\xffTCG\x80\x18\0\x22"[..],
            &[0; 34],
            b"\0\x20",
            &tpm::qualifying_data(data),
            &[0; 25],
            b"\0\0\0\x01\0\x0b\x03\x95\0\0\0\x20",
            &sha256(&[0; 4 * 32]),
        ];
        let attest = attest.concat();
        let quote = || {
            let signature = self.0.sign(&SystemRandom::new(), &attest).ok()?;
            let signature = signature.as_ref().try_into().ok()?;
            let key = self.0.public_key().as_ref().try_into().ok()?;
            Some(tpm::quote(&attest, signature, key, data, &pcrs))
        };
        quote().ok_or_else(|| RootError("cannot sign".into()))
    }
}

/// A name, the group, the kind of handshake, and whether the client has seen the quote before.
const ROWS: [(&str, NamedGroup, HandshakeKind, bool); 5] = {
    use {HandshakeKind::*, NamedGroup::*};
    [
        ("full/X25519", X25519, Full, true),
        ("resumed/X25519", X25519, Resumed, true),
        ("full/X25519MLKEM768", X25519MLKEM768, Full, true),
        ("resumed/X25519MLKEM768", X25519MLKEM768, Resumed, true),
        ("first/X25519", X25519, Full, false),
    ]
};
