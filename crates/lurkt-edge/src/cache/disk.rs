//! Bodies on a disk that the host can neither read nor alter nor swap.
//!
//! Each file has a random name, and a random key that is only ever in memory, as are its length and
//! all else about its response. It is blocks of 64 KiB under AES-256-GCM, with the block's number
//! as the nonce. So no file outlives the process, and none needs a version. Every call here blocks.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    ops::Range,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, Nonce, UnboundKey};
use bytes::Bytes;
use tokio::runtime::Handle;
use zeroize::Zeroizing;

use super::meter::Lease;
use crate::lock;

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

/// A body on the disk, or as much of one as has been written. Its file goes when the last does.
#[derive(Clone)]
pub(super) struct Sealed {
    file: Arc<SealedFile>,
    len: u64,
}

struct SealedFile {
    id: u64,
    path: PathBuf,
    key: Zeroizing<[u8; 32]>,
    lease: Arc<Mutex<Lease>>,
}

impl Sealed {
    /// No other file has it.
    pub(super) fn id(&self) -> u64 {
        self.file.id
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// The room that it takes, with its tags, in a file system's usual blocks.
    pub(super) fn size(&self) -> u64 {
        let tags = self.len.div_ceil(BLOCK as u64) * MAX_TAG_LEN as u64;
        (self.len + tags).next_multiple_of(4096)
    }

    /// What one block has of the start of `part`. The file is not kept open for a slow client.
    pub(super) fn read(&self, part: Range<u64>) -> io::Result<Bytes> {
        let number = part.start / BLOCK as u64;
        let block = Bytes::from(self.block(&File::open(&self.file.path)?, number)?);
        let start = number * BLOCK as u64;
        let end = (part.end - start).min(block.len() as u64);
        Ok(block.slice((part.start - start) as usize..end as usize))
    }

    pub(super) fn read_all(&self) -> io::Result<Vec<u8>> {
        let file = File::open(&self.file.path)?;
        let mut all = Vec::with_capacity(self.len as usize);
        for number in 0..self.len.div_ceil(BLOCK as u64) {
            all.extend(self.block(&file, number)?);
        }
        Ok(all)
    }

    /// A block, once it is known to be what was written.
    fn block(&self, file: &File, number: u64) -> io::Result<Vec<u8>> {
        let len = (self.len - number * BLOCK as u64).min(BLOCK as u64) as usize;
        let mut bytes = vec![0; len + MAX_TAG_LEN];
        file.read_exact_at(&mut bytes, number * (BLOCK + MAX_TAG_LEN) as u64)?;
        let opened = cipher(&self.file.key)?.open_in_place(nonce(number), Aad::empty(), &mut bytes);
        opened.map_err(|_| io::Error::other("it has been changed"))?;
        bytes.truncate(len);
        Ok(bytes)
    }
}

impl Drop for SealedFile {
    /// Files are evicted under the index's lock, which must not wait for the disk.
    fn drop(&mut self) {
        let (path, lease) = (std::mem::take(&mut self.path), self.lease.clone());
        let remove = move || drop((fs::remove_file(path), lease));
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(remove)),
            Err(_) => remove(),
        }
    }
}

/// The only one that seals with its file's key. A failure consumes it, so no nonce is used twice.
pub(super) struct Writer {
    sealed: Sealed,
    file: File,
    blocks: u64,
}

impl Writer {
    pub(super) fn create(folder: &Folder, lease: Lease) -> io::Result<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let mut key = Zeroizing::new([0; 32]);
        aws_lc_rs::rand::fill(&mut *key).map_err(io::Error::other)?;
        let mut builder = tempfile::Builder::new();
        let file = (builder.prefix(PREFIX).rand_bytes(20)).tempfile_in(&folder.path)?;
        let (file, path) = file.keep()?;
        let sealed = Sealed {
            file: Arc::new(SealedFile {
                id: IDS.fetch_add(1, Relaxed),
                path,
                key,
                lease: Arc::new(Mutex::new(lease)),
            }),
            len: 0,
        };
        Ok(Self {
            sealed,
            file,
            blocks: 0,
        })
    }

    /// `bytes` is whole blocks, unless it ends the body.
    pub(super) fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.sealed.len += bytes.len() as u64;
        let covered = lock(&self.sealed.file.lease).cover(self.sealed.size());
        covered.ok_or(io::ErrorKind::QuotaExceeded)?;
        let cipher = cipher(&self.sealed.file.key)?;
        for block in bytes.chunks(BLOCK) {
            let (nonce, mut block) = (nonce(self.blocks), block.to_vec());
            self.blocks += 1;
            let sealed = cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut block);
            sealed.map_err(io::Error::other)?;
            self.file.write_all(&block)?;
        }
        Ok(self)
    }

    /// What has been written.
    pub(super) fn sealed(&self) -> Sealed {
        self.sealed.clone()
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
pub(super) const BLOCK: usize = 64 * 1024;
