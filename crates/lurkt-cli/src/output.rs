//! All that the program prints. Nothing passes through here that could steer a terminal.

use std::io::{self, Write};

use serde::Serialize;

use crate::error::{Exit, Result};

/// How data is printed.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints `data` as JSON, or else `lines`.
    pub(crate) fn show(self, data: &impl Serialize, lines: impl AsRef<[String]>) -> Result {
        if !self.json {
            let lines = lines.as_ref().iter();
            return print(&lines.map(|line| plain(line) + "\n").collect::<String>());
        }
        let json = serde_json::to_string(data).map_err(|error| Exit::Write.because(error))?;
        // JSON's own escapes leave out DEL, the C1 controls and the marks of direction.
        print(&(escape(&json, |c| format!("\\u{:04x}", u32::from(c))) + "\n"))
    }

    /// Prints a JSON array, or else a table with a row for each item.
    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result {
        let mut rows = vec![heading.map(String::from)];
        rows.extend(items.iter().map(row));
        let widths: [_; N] =
            std::array::from_fn(|i| rows.iter().map(|row| row[i].len()).max().unwrap_or(0));
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(widths);
            let cells = cells.map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.len()));
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.show(&items, rows.iter().map(line).collect::<Vec<_>>())
    }
}

/// Prints text that this program made. A reader that has left is not an error.
pub(crate) fn print(text: &str) -> Result {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and(stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::Write.because(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints an error or a warning to standard error.
pub(crate) fn complain(label: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(plain).collect();
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n  "));
}

/// A table's cell for a value that may be missing.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn plain(text: &str) -> String {
    escape(text, |c| c.escape_default().to_string())
}

fn escape(text: &str, spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
