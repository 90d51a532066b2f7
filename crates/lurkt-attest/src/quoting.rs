//! What Intel's and AMD's roots share.

use std::time::{SystemTime, UNIX_EPOCH};

use lurkt_evidence::Quote;

use crate::RootError;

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
