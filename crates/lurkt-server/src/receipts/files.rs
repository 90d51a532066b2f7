//! The receipt files. Each run starts a new one, so nothing is written after a torn entry.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use lurkt_evidence::{
    AttestationKey,
    receipt::{EXTENSION, Entry, HEADER},
};

use super::Queued;

pub(super) struct Files {
    dir: PathBuf,
    /// No file is started while the folder holds this many bytes.
    size: u64,
    current: Option<Current>,
}

struct Current {
    path: PathBuf,
    file: File,
    /// How many of its bytes are synced.
    len: u64,
    /// The keys whose evidence is in those.
    signers: HashSet<AttestationKey>,
}

impl Files {
    pub(super) fn new(dir: PathBuf, size: u64) -> Self {
        Self {
            dir,
            size,
            current: None,
        }
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes and syncs. After a failure, the next call must start with the same receipts.
    pub(super) fn append(&mut self, receipts: &[Queued]) -> io::Result<()> {
        if receipts.is_empty() {
            return Ok(());
        }
        let most = FILE_SIZE.min(self.size / 8);
        let current = match self.current.take() {
            Some(current) if current.len <= most && current.path.exists() => current,
            _ => self.start()?,
        };
        self.current.insert(current).append(receipts)
    }

    /// A file is named for the time, so that no name returns after old files are moved away.
    fn start(&self) -> io::Result<Current> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.dir)?;
        let (mut used, mut number) = (0, lurkt_host::now());
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            used += entry.metadata()?.len();
            let path = entry.path();
            let own = (path.file_stem()).and_then(|stem| stem.to_str()?.parse::<u64>().ok());
            number = number.max(own.map_or(0, |own| own.saturating_add(1)));
        }
        if used >= self.size {
            return Err(io::Error::other(
                "the folder is full; move old files away, or raise `receipts_size`",
            ));
        }
        let path = self.dir.join(format!("{number:016}.{EXTENSION}"));
        let mut options = OpenOptions::new();
        Ok(Current {
            file: (options.write(true).create_new(true).mode(0o600)).open(&path)?,
            path,
            len: 0,
            signers: HashSet::new(),
        })
    }
}

impl Current {
    /// What a failure leaves behind is overwritten with the same bytes by the next attempt.
    fn append(&mut self, receipts: &[Queued]) -> io::Result<()> {
        let (mut bytes, mut added) = (Vec::new(), HashSet::new());
        if self.len == 0 {
            bytes.extend(HEADER);
            for folder in self.path.ancestors().skip(1).take(2) {
                File::open(folder)?.sync_all()?;
            }
        }
        for queued in receipts {
            let signer = queued.signed.proof.signer;
            if !self.signers.contains(&signer) && added.insert(signer) {
                Entry::Evidence((*queued.evidence).clone()).write(&mut bytes);
            }
            Entry::Receipt(queued.signed.clone()).write(&mut bytes);
        }
        self.file.write_all_at(&bytes, self.len)?;
        self.file.sync_data()?;
        self.len += bytes.len() as u64;
        self.signers.extend(added);
        Ok(())
    }
}

const FILE_SIZE: u64 = 64 * 1024 * 1024;
