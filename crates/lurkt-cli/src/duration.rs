//! Lengths of time as flags take them: a whole number and a unit.

use std::num::NonZeroU32;

/// The seconds in `90s`, `15m`, `2h` or `30d`.
pub(crate) fn parse(text: &str) -> Option<NonZeroU32> {
    UNITS.into_iter().find_map(|(unit, seconds)| {
        let count: u32 = text.strip_suffix(unit)?.parse().ok()?;
        NonZeroU32::new(count.checked_mul(seconds)?)
    })
}

/// The same, in the largest unit that fits.
pub(crate) fn format(seconds: NonZeroU32) -> String {
    let fits = |(_, length): &(char, u32)| seconds.get().is_multiple_of(*length);
    let (unit, length) = UNITS.into_iter().rfind(fits).unwrap_or(UNITS[0]);
    format!("{}{unit}", seconds.get() / length)
}

const UNITS: [(char, u32); 4] = [('s', 1), ('m', 60), ('h', 60 * 60), ('d', 24 * 60 * 60)];
