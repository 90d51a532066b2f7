//! What Intel's and AMD's roots share.

use std::{
    fmt::Display,
    fs::File,
    io::Read,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use lurkt_evidence::Quote;

use crate::RootError;

/// Collateral, the largest file, takes about 25 KB.
const MAX_FILE_LEN: u64 = 1 << 20;

pub(crate) fn about(path: &Path, problem: impl Display) -> RootError {
    RootError(format!("{}: {problem}", path.display()))
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, RootError> {
    let mut content = Vec::new();
    let len = File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut content))
        .map_err(|error| about(path, error))?;
    match len as u64 <= MAX_FILE_LEN {
        true => Ok(content),
        false => Err(about(path, "the file is over 1 MiB")),
    }
}

/// Gives `quote` back if it verifies and is of `report_data`. `at` stands in for the clock.
pub(crate) fn checked(
    quote: Quote,
    report_data: &[u8; 64],
    at: Option<u64>,
    advice: &str,
) -> Result<Quote, RootError> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let problem = match quote.verify(at.unwrap_or(now.unwrap_or_default().as_secs())) {
        Ok((_, data)) if data == *report_data => return Ok(quote),
        Ok(_) => "it is of other data".into(),
        Err(refused) => format!("{refused}; {advice}"),
    };
    Err(RootError(format!(
        "this machine's own {} quote is refused: {problem}",
        quote.kind
    )))
}
