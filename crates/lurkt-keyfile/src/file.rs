//! Reading a file into memory that is wiped on drop.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use zeroize::Zeroizing;

use crate::Problem;

/// The largest file that is read, in bytes: 2 MiB, several times a full system CA bundle.
pub const MAX_FILE_SIZE: usize = 2 << 20;

/// Reads to the end without trusting the reported size, so that pipes work too.
pub(crate) fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, Problem> {
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => Problem::Missing,
        _ if path.is_dir() => Problem::Directory,
        kind => Problem::Unreadable(kind),
    };
    let mut file = File::open(path).map_err(failed)?;
    let mut buffer = Zeroizing::new(vec![0; FIRST_BUFFER]);
    let mut filled = 0;
    loop {
        match file.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(failed(error)),
        }
        if filled > MAX_FILE_SIZE {
            return Err(Problem::TooLarge);
        }
        if filled == buffer.len() {
            // A `Vec` that grows by itself frees its old allocation unwiped.
            let mut larger = Zeroizing::new(vec![0; (filled * 4).min(MAX_FILE_SIZE + 1)]);
            larger[..filled].copy_from_slice(&buffer);
            buffer = larger;
        }
    }
    buffer.truncate(filled);
    Ok(buffer)
}

/// Reads bytes as UTF-8, or as UTF-16 when a byte order mark says so.
pub(crate) fn text(bytes: &[u8]) -> Result<Zeroizing<String>, Problem> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length(bytes.len());
    let mut text = Zeroizing::new(String::with_capacity(room.ok_or(Problem::TooLarge)?));
    // With the worst case reserved, one call consumes everything.
    let _ = decoder.decode_to_string(bytes, &mut text, true);
    // ASCII appended to UTF-16 decodes as other characters, and its blocks would go unseen.
    if decoder.encoding() != encoding_rs::UTF_8 && bytes.windows(5).any(|run| run == b"-----") {
        return Err(Problem::MixedEncodings);
    }
    Ok(text)
}

const FIRST_BUFFER: usize = 8 << 10;
