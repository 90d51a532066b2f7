//! The audit log's files.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::Outcome;

/// `audit.log` and the files that it is rotated to.
pub(super) struct Files {
    dir: PathBuf,
    size: u64,
}

impl Files {
    pub(super) fn new(dir: &Path, size: u64) -> Self {
        Self {
            dir: dir.to_owned(),
            size,
        }
    }

    /// Appends whole lines or nothing. The file is opened each time, so it may be moved away.
    pub(super) fn append(&self, lines: &[u8], sync: bool) -> io::Result<()> {
        if self.is_full(LOGS[0]) {
            self.rotate()?;
        }
        self.append_to(LOGS[0], lines, sync)
    }

    /// The oldest file's acts are set aside first, so that no flood of refusals can push them out.
    fn rotate(&self) -> io::Result<()> {
        let [.., oldest] = LOGS;
        if let Some(file) = if_present(File::open(self.dir.join(oldest)))? {
            let marks = Outcome::ACTS.map(|outcome| format!(r#""outcome":"{outcome}""#));
            let mut acts = Vec::new();
            for line in BufReader::new(file).split(b'\n') {
                let line = line?;
                // A quote inside a JSON string is escaped, so only the field itself matches.
                if str::from_utf8(&line)
                    .is_ok_and(|line| marks.iter().any(|mark| line.contains(mark)))
                {
                    acts.extend(line);
                    acts.push(b'\n');
                }
            }
            if !acts.is_empty() {
                if self.is_full(ACTS[0]) {
                    self.shift(&ACTS)?;
                }
                self.append_to(ACTS[0], &acts, true)?;
            }
            fs::remove_file(self.dir.join(oldest))?;
        }
        self.shift(&LOGS)
    }

    fn shift(&self, names: &[&str]) -> io::Result<()> {
        for pair in names.windows(2).rev() {
            if_present(fs::rename(self.dir.join(pair[0]), self.dir.join(pair[1])))?;
        }
        Ok(())
    }

    fn is_full(&self, name: &str) -> bool {
        fs::metadata(self.dir.join(name))
            .is_ok_and(|file| file.is_file() && file.len() >= self.size)
    }

    fn append_to(&self, name: &str, lines: &[u8], sync: bool) -> io::Result<()> {
        let mut file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.dir.join(name))?;
        let (len, mut last) = (file.metadata()?.len(), [b'\n']);
        if len > 0 {
            file.read_exact_at(&mut last, len - 1)?;
        }
        // A line that a crash cut short must not swallow the next.
        let start: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
        if let Err(error) = file.write_all(start).and_then(|()| file.write_all(lines)) {
            let _ = file.set_len(len);
            return Err(error);
        }
        if sync {
            file.sync_data()?;
            if len == 0 {
                File::open(&self.dir)?.sync_all()?;
            }
        }
        Ok(())
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Newest first.
const LOGS: [&str; 4] = ["audit.log", "audit.log.1", "audit.log.2", "audit.log.3"];
const ACTS: [&str; 2] = ["audit.acts", "audit.acts.1"];
