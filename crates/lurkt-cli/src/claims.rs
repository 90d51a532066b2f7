//! What evidence says, as the commands print it.

use std::collections::BTreeMap;

use lurkt::attest::{Claims, Kind, Tcb};
use serde::Serialize;

use crate::certificate::date_of;

#[derive(Serialize)]
pub(crate) struct Shown {
    kind: Kind,
    measurement: String,
    signer: Option<String>,
    product: Option<u16>,
    version: Option<u32>,
    registers: BTreeMap<u8, String>,
    debug: bool,
    tcb: Option<Tcb>,
    platform: Vec<u8>,
    quoted: String,
}

impl Shown {
    pub(crate) fn of(claims: &Claims) -> Self {
        let measured = claims.measured();
        let registers = measured.registers.iter();
        Self {
            kind: claims.kind(),
            measurement: hex::encode(&measured.measurement),
            signer: measured.signer.as_ref().map(hex::encode),
            product: measured.product,
            version: measured.version,
            registers: (registers.map(|(index, value)| (*index, hex::encode(value)))).collect(),
            debug: measured.debug,
            tcb: measured.tcb,
            platform: measured.platform.clone(),
            quoted: date_of(claims.subject().issued),
        }
    }

    /// The value for `--expect`.
    pub(crate) fn expect(&self) -> String {
        format!("{}:{}", self.kind, self.measurement)
    }

    /// That, with a warning if it proves nothing.
    pub(crate) fn summary(&self) -> String {
        match self.kind {
            Kind::Test => format!("{} (anyone can forge test evidence)", self.expect()),
            _ => self.expect(),
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let register = if self.kind == Kind::Tpm {
            "PCR"
        } else {
            "RTMR"
        };
        let mut lines = vec![format!("Measurement: {}", self.summary())];
        lines.extend(self.signer.iter().map(|it| format!("Signer: {it}")));
        lines.extend(self.product.map(|it| format!("Product: {it}")));
        lines.extend(self.version.map(|it| format!("Version: {it}")));
        let registers = self.registers.iter();
        lines.extend(registers.map(|(index, value)| format!("{register} {index}: {value}")));
        lines.extend((self.debug).then(|| "Debugging: on, so its host can read it".to_owned()));
        lines.extend(self.tcb.map(|it| format!("TCB status: {it}")));
        if !self.platform.is_empty() {
            lines.push(format!("Platform versions: {:?}", self.platform));
        }
        lines.push(format!("Quoted: {}", self.quoted));
        lines
    }
}
