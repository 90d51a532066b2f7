//! Finding PEM blocks in text and tidying them for a strict RFC 7468 reader.
//!
//! Text between blocks is passed over, unless it shows the remains of a block: skipping those
//! would lose a certificate without a word.

use zeroize::Zeroizing;

use crate::{PemFault, Problem};

/// One block, not yet decoded.
pub(crate) struct Block<'a> {
    pub(crate) label: &'a str,
    /// The line of its `BEGIN` marker, from 1.
    pub(crate) line: usize,
    body: &'a str,
}

impl Block<'_> {
    /// Whether the block has the encryption header of RFC 1421 section 4.6.1.1.
    pub(crate) fn is_encrypted(&self) -> bool {
        self.body.contains("Proc-Type:") && self.body.contains("ENCRYPTED")
    }

    /// The block's bytes, whatever its indentation, line length and line ends.
    pub(crate) fn decode(&self) -> Result<Zeroizing<Vec<u8>>, Problem> {
        const OPEN: &str = "-----BEGIN X-----";
        const CLOSE: &str = "\n-----END X-----";

        // Reserved in full, so that no unwiped copy is left behind by growth.
        let room = OPEN.len() + 2 * self.body.len() + CLOSE.len();
        let mut strict = Zeroizing::new(String::with_capacity(room));
        strict.push_str(OPEN);
        let symbols = (self.body.split("\\n"))
            .flat_map(|part| part.split("\\r"))
            .flat_map(str::chars)
            .filter(|symbol| !symbol.is_whitespace());
        for (index, symbol) in symbols.enumerate() {
            if index % pem_rfc7468::BASE64_WRAP_WIDTH == 0 {
                strict.push('\n');
            }
            strict.push(symbol);
        }
        strict.push_str(CLOSE);

        let mut bytes = Zeroizing::new(vec![0; self.body.len()]);
        let (_, decoded) = pem_rfc7468::decode(strict.as_bytes(), &mut bytes)
            .map_err(|_| damaged(self.line, PemFault::Base64))?;
        let length = decoded.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// Every block in `text` that is not commented out with `#`.
pub(crate) fn blocks(text: &str) -> Result<Vec<Block<'_>>, Problem> {
    let mut blocks = Vec::new();
    let mut rest = text.trim_end_matches('\0');
    let mut line = 1;
    while !rest.is_empty() {
        // Stop at the next marker or line end, whichever is first.
        let stop = rest
            .match_indices(['\n', '\r', '-'])
            .find(|&(at, found)| found != "-" || rest[at..].starts_with(BEGIN))
            .map_or(rest.len(), |(at, _)| at);
        let (before, after) = rest.split_at(stop);

        let used = if before.trim_start().starts_with('#') {
            rest.find(['\n', '\r']).map_or(rest.len(), |at| at + 1)
        } else {
            check_prose(before, line)?;
            match after.strip_prefix(BEGIN) {
                Some(opened) => {
                    let (block, tail) = block(opened, line)?;
                    blocks.push(block);
                    rest.len() - tail.len()
                }
                None => rest.len().min(stop + 1),
            }
        };
        line += line_ends(rest, used);
        rest = &rest[used..];
    }
    Ok(blocks)
}

/// Splits the text after `-----BEGIN ` into a block and what follows it.
fn block(text: &str, line: usize) -> Result<(Block<'_>, &str), Problem> {
    let (label, text) = text
        .split_once(DASHES)
        .filter(|(label, _)| !label.contains(['\n', '\r']))
        .ok_or(damaged(line, PemFault::Marker))?;
    let (body, text) = text
        .split_once(END)
        .filter(|(body, _)| !body.contains(BEGIN))
        .ok_or(damaged(line, PemFault::NoEnd))?;
    let tail = text
        .strip_prefix(label)
        .and_then(|text| text.strip_prefix(DASHES))
        .ok_or(damaged(line, PemFault::NoEnd))?;
    Ok((Block { label, line, body }, tail))
}

/// Refuses a line outside any block that is a piece of one, or binary data.
fn check_prose(prose: &str, line: usize) -> Result<(), Problem> {
    // DER always has some of these bytes, and so has UTF-16 read as UTF-8.
    if prose.contains(|symbol| symbol <= '\u{6}') {
        return Err(Problem::MixedEncodings);
    }
    if prose.contains(END) {
        return Err(damaged(line, PemFault::NoBegin));
    }
    let names_block = (prose.contains("BEGIN") || prose.contains("END"))
        && (prose.contains("CERTIFICATE") || prose.contains("PRIVATE KEY"))
        && prose.contains(['-', '\u{2013}', '\u{2014}']);
    if names_block || prose.trim_start().starts_with("-----B") {
        return Err(damaged(line, PemFault::Marker));
    }
    Ok(())
}

/// Counts LF, CRLF and lone CR in the first `length` bytes.
fn line_ends(text: &str, length: usize) -> usize {
    text[..length]
        .match_indices(['\n', '\r'])
        .filter(|&(at, _)| !text[at..].starts_with("\r\n"))
        .count()
}

fn damaged(line: usize, fault: PemFault) -> Problem {
    Problem::DamagedPem { line, fault }
}

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
