//! A choice of a TPM's PCRs.

use std::{fmt, str::FromStr};

use lurkt_evidence::tpm::PCRS;

use crate::RootError;

/// A set of PCRs of the SHA-256 bank. It parses from a list such as `0,2,4,7`, or from `none`.
///
/// The default is `0,2,4,7`: the firmware, option ROMs, the boot loader and the Secure Boot policy.
/// Those leave out the initrd and the kernel's command line, which GRUB measures into 8 and 9, and
/// systemd's stub into 11 and 12.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pcrs(pub(crate) u32);

impl Pcrs {
    /// No PCR. A secret sealed to these opens on its TPM whatever has booted.
    pub const NONE: Self = Self(0);

    /// Their numbers, in rising order.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..PCRS).filter(move |index| self.0 >> index & 1 == 1)
    }
}

impl Default for Pcrs {
    fn default() -> Self {
        Self(1 << 0 | 1 << 2 | 1 << 4 | 1 << 7)
    }
}

impl FromStr for Pcrs {
    type Err = RootError;

    fn from_str(text: &str) -> Result<Self, RootError> {
        if text.trim() == "none" {
            return Ok(Self::NONE);
        }
        let add = |set: Self, number: &str| match number.trim().parse() {
            Ok(index @ 0..PCRS) => Ok(Self(set.0 | 1 << index)),
            _ => Err(RootError(format!(
                "{number:?} is not a PCR; list numbers from 0 to 23, such as `0,2,4,7`, or write `none`"
            ))),
        };
        text.split(',').try_fold(Self::NONE, add)
    }
}

impl fmt::Display for Pcrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.iter().map(|index| index.to_string()).collect();
        match numbers.is_empty() {
            true => f.pad("none"),
            false => f.pad(&numbers.join(",")),
        }
    }
}

impl fmt::Debug for Pcrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pcrs({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::Pcrs;

    #[test]
    fn a_list_parses_back_and_a_bad_one_is_refused() {
        for set in (0..1 << 24).step_by(9973).map(Pcrs) {
            assert_eq!(set.to_string().parse(), Ok(set));
        }
        assert_eq!(" 7, 0,4,2,7".parse(), Ok(Pcrs::default()));
        for bad in ["", "24", "-1", "0,", "0 7", "0+7", "none,7", "256"] {
            assert!(bad.parse::<Pcrs>().is_err(), "{bad}");
        }
    }
}
