use std::{fs, io::Write, thread};

use lurkt_attest::{CollateralSource, Root, RootError, Tsm};
use lurkt_evidence::{Kind, Quote};
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::{
    assert_fails,
    samples::{NOW, amd, authority, intel, read, snp_report},
};

/// A configfs entry that answers one request.
struct Entry {
    provider: &'static str,
    outblob: Vec<u8>,
    auxblob: Vec<u8>,
    data: [u8; 64],
    writes: u64,
}

impl Entry {
    fn new(provider: &'static str, outblob: Vec<u8>, data_at: usize) -> Self {
        let data = outblob[data_at..][..64].try_into().unwrap();
        Self {
            provider,
            outblob,
            auxblob: Vec::new(),
            data,
            writes: 1,
        }
    }

    fn snp() -> Self {
        Self::new("sev_guest\n", snp_report(), 0x50)
    }

    /// `outblob` is a pipe, so that the answer is made when it is read, as in the kernel.
    fn quote(self, root: Tsm) -> Result<Quote, RootError> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().to_owned();
        fs::write(path.join("provider"), self.provider).unwrap();
        fs::write(path.join("auxblob"), &self.auxblob).unwrap();
        fs::write(path.join("generation"), "4\n").unwrap();
        mkfifoat(CWD, path.join("outblob"), Mode::RWXU).unwrap();
        thread::spawn(move || {
            let mut outblob = fs::File::create(path.join("outblob")).unwrap();
            assert_eq!(read(path.join("inblob")), self.data);
            fs::write(path.join("generation"), format!("{}\n", 4 + self.writes)).unwrap();
            outblob.write_all(&self.outblob).unwrap();
        });
        root.entry(directory.path())
            .checked_at(NOW)
            .quote(&self.data, None)
    }
}

fn with_files(vcek: &str) -> Tsm {
    Tsm::new().certificates(amd("cert_chain_milan"), amd(vcek))
}

#[test]
fn a_tdx_guest_is_quoted() {
    let root = Tsm::new().collateral(CollateralSource::File(intel("tdx_quote_collateral.json")));
    let quote = Entry::new("tdx_guest\n", read(intel("tdx_quote")), 568)
        .quote(root)
        .unwrap();
    assert_eq!(
        (quote.kind, quote.body),
        (Kind::Tdx, read(intel("tdx_quote")))
    );
}

#[test]
fn an_snp_guests_certificates_come_from_its_host_or_from_files() {
    let (mut rows, mut certificates) = (Vec::new(), Vec::new());
    for (guid, der) in [
        (
            "c0b406a4a803495297433fb6014cd0ae",
            authority("milan", "ark"),
        ),
        (
            "63da758de6644564adc5f4b93be8accd",
            read(amd("vcek_milan.der")),
        ),
        (
            "4ab7b379bbac4fe4a02f05aef327c782",
            authority("milan", "ask"),
        ),
    ] {
        rows.extend(hex::decode(guid).unwrap());
        rows.extend(
            [96 + certificates.len(), der.len()]
                .map(|n| (n as u32).to_le_bytes())
                .concat(),
        );
        certificates.extend(der);
    }
    let table = [rows, vec![0; 24], certificates].concat();
    let with = |table: &[u8]| {
        Entry {
            auxblob: table.to_vec(),
            ..Entry::snp()
        }
        .quote(Tsm::new())
    };
    let quote = with(&table).unwrap();
    assert_eq!(Entry::snp().quote(with_files("vcek_milan.der")), Ok(quote));
    for len in [0, 30, 96, table.len() - 1] {
        assert_fails(with(&table[..len]), "name the files");
    }
}

#[test]
fn pem_is_read_as_windows_saves_it() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("ask.pem");
    let text = String::from_utf8(read(amd("cert_chain_milan"))).unwrap();
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let with = |content: &[u8]| {
        fs::write(&file, content).unwrap();
        Entry::snp().quote(Tsm::new().certificates(&file, amd("vcek_milan.der")))
    };
    with(text.as_bytes()).unwrap();
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails(with(&wide), "PEM in UTF-8");
}

#[test]
fn a_bad_set_up_is_named() {
    assert_fails(
        Entry::snp().quote(with_files("vcek_turin.der")),
        "not signed by its ASK",
    );
    for (entry, cause) in [
        (
            Entry {
                provider: "arm_cca_guest\n",
                ..Entry::snp()
            },
            "arm_cca_guest is neither",
        ),
        (
            Entry {
                writes: 2,
                ..Entry::snp()
            },
            "another program",
        ),
        (
            Entry {
                data: [0; 64],
                ..Entry::snp()
            },
            "of other data",
        ),
    ] {
        assert_fails(entry.quote(with_files("vcek_milan.der")), cause);
    }
    let empty = tempfile::tempdir().unwrap();
    assert_fails(
        Tsm::new().entry(empty.path()).quote(&[0; 64], None),
        "provider",
    );
}
