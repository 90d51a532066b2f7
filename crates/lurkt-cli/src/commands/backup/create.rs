//! `lurkt backup create`.

use std::{io, path::Path};

use lurkt_host::files;
use lurkt_proto::{CallError, Reply, admin::Admin, backup::Omission};
use lurkt_server::backup::Writer;
use serde_json::json;

use super::{fingerprint, not_written, verify::LeftOut};
use crate::{
    args::Global,
    client::Client,
    error::{Exit, Result},
    output::complain,
};

pub(super) fn run(global: &Global, path: &Path) -> Result {
    if path.symlink_metadata().is_ok() {
        return Err(not_written(path, &io::ErrorKind::AlreadyExists.into()));
    }
    let client = Client::open(global)?;
    let made = (0..ATTEMPTS).find_map(|_| fetch(&client).transpose());
    let made = made.ok_or_else(|| {
        Exit::Refused.because(format!(
            "the state changed during each of {ATTEMPTS} attempts; try again when it is quieter"
        ))
    })??;
    files::create(path, &made.file).map_err(|error| not_written(path, &error))?;

    let (file, bytes) = (path.display().to_string(), made.file.len());
    let left_out = LeftOut::list(&made.omitted);
    let (meant, unmeant) = left_out.iter().partition::<Vec<_>, _>(|it| it.is_meant());
    for key in unmeant {
        complain("warning", &key.to_string());
    }
    let key = made.recovery_key.unwrap_or_default();
    let mut lines = vec![format!(
        "Wrote {file}, {bytes} bytes, for the recovery key {key}."
    )];
    lines.extend(meant.iter().map(ToString::to_string));
    let data = json!({ "file": file, "bytes": bytes, "recovery_key": key, "left_out": left_out });
    global.output().show(&data, lines)
}

struct Made {
    file: Vec<u8>,
    omitted: Vec<Omission>,
    recovery_key: Option<String>,
}

/// A backup, unless the state changed meanwhile.
fn fetch(client: &Client) -> Result<Option<Made>> {
    let recovery_key = fingerprint(client)?;
    let (mut writer, mut omitted) = (Writer::default(), Vec::new());
    let (mut from, mut state) = (None, None);
    loop {
        let Reply::Backup(page) = client.admin(Admin::Backup(from))? else {
            return Err(CallError::BadReply.into());
        };
        if *state.get_or_insert(page.state) != page.state {
            return Ok(None);
        }
        (writer.push(&page)).map_err(|error| Exit::Write.because(error))?;
        omitted.extend(page.omitted);
        from = page.next;
        if from.is_none() {
            return Ok((fingerprint(client)? == recovery_key).then(|| Made {
                file: writer.finish(),
                omitted,
                recovery_key,
            }));
        }
    }
}

const ATTEMPTS: usize = 20;
