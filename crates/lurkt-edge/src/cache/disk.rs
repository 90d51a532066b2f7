//! Bodies on a disk that the host can neither read nor alter nor swap.
//!
//! Each file has a random name, and a random key that is only ever in memory, as are its length and
//! all else about its response. It is blocks of 64 KiB under AES-256-GCM, with the block's number
//! as the nonce. So no file outlives the process, and none needs a version. Every call here blocks.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, Nonce, UnboundKey};
use tempfile::TempPath;
use zeroize::Zeroizing;

use super::meter::Lease;

/// A folder of such files, locked by this process.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and removes the files of an earlier run, and no others.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let lock = File::open(path)?;
            (lock.try_lock()).context("another edge is using it; give each a folder of its own")?;
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if entry
                    .file_name()
                    .as_encoded_bytes()
                    .starts_with(PREFIX.as_bytes())
                {
                    fs::remove_file(entry.path())?;
                }
            }
            tempfile::tempfile_in(path)?;
            anyhow::Ok(lock)
        };
        Ok(Self {
            _lock: open().with_context(|| format!("cannot use {} as cache_dir", path.display()))?,
            path: path.to_owned(),
        })
    }
}

/// A whole body on the disk. Its file goes when this does.
pub(super) struct Sealed {
    /// No other has it.
    pub(super) id: u64,
    pub(super) len: u64,
    path: TempPath,
    key: Zeroizing<[u8; 32]>,
    lease: Lease,
}

impl Sealed {
    pub(super) fn open(&self) -> io::Result<Reader> {
        Ok(Reader {
            file: File::open(&self.path)?,
            cipher: cipher(&self.key)?,
            left: self.len,
            block: 0,
        })
    }
}

pub(super) struct Reader {
    file: File,
    cipher: LessSafeKey,
    left: u64,
    block: u64,
}

impl Reader {
    pub(super) fn is_done(&self) -> bool {
        self.left == 0
    }

    /// The next block, once it is known to be what was written.
    pub(super) fn next(&mut self) -> io::Result<Vec<u8>> {
        let len = self.left.min(BLOCK as u64) as usize;
        let mut bytes = vec![0; len + MAX_TAG_LEN];
        (self.file).read_exact_at(&mut bytes, self.block * (BLOCK + MAX_TAG_LEN) as u64)?;
        let opened = (self.cipher).open_in_place(nonce(self.block), Aad::empty(), &mut bytes);
        opened.map_err(|_| io::Error::other("it has been changed"))?;
        bytes.truncate(len);
        (self.left, self.block) = (self.left - len as u64, self.block + 1);
        Ok(bytes)
    }
}

pub(super) struct Writer {
    sealed: Sealed,
    file: File,
    cipher: LessSafeKey,
    /// Less than a block.
    pending: Vec<u8>,
    block: u64,
}

impl Writer {
    pub(super) fn create(folder: &Folder, lease: Lease) -> io::Result<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let mut key = Zeroizing::new([0; 32]);
        aws_lc_rs::rand::fill(&mut *key).map_err(io::Error::other)?;
        let mut builder = tempfile::Builder::new();
        let file = (builder.prefix(PREFIX).rand_bytes(20)).tempfile_in(&folder.path)?;
        let (file, path) = file.into_parts();
        Ok(Self {
            cipher: cipher(&key)?,
            sealed: Sealed {
                id: IDS.fetch_add(1, Relaxed),
                len: 0,
                path,
                key,
                lease,
            },
            file,
            pending: Vec::new(),
            block: 0,
        })
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.sealed.len += bytes.len() as u64;
        let covered = self.sealed.lease.cover(self.sealed.len);
        covered.ok_or(io::ErrorKind::QuotaExceeded)?;
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(BLOCK - self.pending.len()));
            self.pending.extend_from_slice(part);
            if self.pending.len() == BLOCK {
                self.seal()?;
            }
        }
        Ok(())
    }

    /// An empty body has one block too.
    pub(super) fn finish(mut self) -> io::Result<Sealed> {
        if !self.pending.is_empty() || self.block == 0 {
            self.seal()?;
        }
        Ok(self.sealed)
    }

    fn seal(&mut self) -> io::Result<()> {
        let (nonce, block) = (nonce(self.block), &mut self.pending);
        self.block += 1;
        let sealed = (self.cipher).seal_in_place_append_tag(nonce, Aad::empty(), block);
        sealed.map_err(io::Error::other)?;
        self.file.write_all(block)?;
        block.clear();
        Ok(())
    }
}

fn cipher(key: &[u8; 32]) -> io::Result<LessSafeKey> {
    let key = UnboundKey::new(&AES_256_GCM, key).map_err(io::Error::other)?;
    Ok(LessSafeKey::new(key))
}

fn nonce(block: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&block.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

const PREFIX: &str = "lurkt-edge-body.";
const BLOCK: usize = 64 * 1024;
