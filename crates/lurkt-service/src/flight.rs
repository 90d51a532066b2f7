//! Checks the messages that the Engine wants to send after the ServerHello.

use lurkt_proto::{
    Flight, Refusal, Scheme,
    hello::{ClientHello, extension},
    reader::Reader,
};

use crate::{keys::Key, require};

/// A flight that has passed every check. Only this module can make one.
pub(crate) struct CheckedFlight<'a> {
    messages: &'a [u8],
    scheme: Option<Scheme>,
    asks_for_certificate: bool,
}

impl<'a> CheckedFlight<'a> {
    /// EncryptedExtensions, perhaps CertificateRequest, and Certificate (RFC 8446, 4.3 and 4.4.2).
    pub(crate) fn full(
        flight: Flight<'a>,
        client: &ClientHello<'_>,
        key: &Key,
    ) -> Result<Self, Refusal> {
        let scheme = flight.scheme.ok_or(MALFORMED)?;
        require(client.schemes.contains(scheme.code()), Refusal::NotOffered)?;
        require(
            key.info.kind.schemes().contains(&scheme),
            Refusal::WrongScheme,
        )?;

        let mut messages = Reader::new(flight.messages, MALFORMED);
        encrypted_extensions(messages.message(ENCRYPTED_EXTENSIONS)?, client)?;
        let asks_for_certificate = messages.rest().first() == Some(&CERTIFICATE_REQUEST);
        if asks_for_certificate {
            let request = after_empty_context(messages.message(CERTIFICATE_REQUEST)?)?;
            for (code, _) in request.last_vector(2)?.table(Refusal::RepeatedExtension)? {
                require(IN_REQUEST.contains(&code), Refusal::ForbiddenExtension)?;
            }
        }
        certificate(messages.message(CERTIFICATE)?, client, key)?;
        messages.end()?;
        Ok(Self {
            messages: flight.messages,
            scheme: Some(scheme),
            asks_for_certificate,
        })
    }

    /// EncryptedExtensions alone.
    pub(crate) fn resumed(flight: Flight<'a>, client: &ClientHello<'_>) -> Result<Self, Refusal> {
        require(flight.scheme.is_none(), MALFORMED)?;
        let mut messages = Reader::new(flight.messages, MALFORMED);
        encrypted_extensions(messages.message(ENCRYPTED_EXTENSIONS)?, client)?;
        messages.end()?;
        Ok(Self {
            messages: flight.messages,
            scheme: None,
            asks_for_certificate: false,
        })
    }

    pub(crate) fn messages(&self) -> &'a [u8] {
        self.messages
    }

    /// The signature scheme, if the handshake is a full one.
    pub(crate) fn scheme(&self) -> Option<Scheme> {
        self.scheme
    }

    pub(crate) fn asks_for_certificate(&self) -> bool {
        self.asks_for_certificate
    }
}

fn encrypted_extensions(body: Reader<'_>, client: &ClientHello<'_>) -> Result<(), Refusal> {
    for (code, body) in body.last_vector(2)?.table(Refusal::RepeatedExtension)? {
        require(code != extension::EARLY_DATA, Refusal::EarlyData)?;
        answers(code, &IN_ENCRYPTED_EXTENSIONS, client)?;
        match code {
            extension::ALPN => {
                let protocol = body.last_vector(2)?.last_vector(1)?.rest();
                require(client.protocols.contains(&protocol), Refusal::NotOffered)?;
            }
            extension::SERVER_NAME => body.end()?,
            // The client must read the leaf as the Service does: as X.509 (RFC 7250, 3).
            SERVER_CERTIFICATE_TYPE => require(body.rest() == [0], MALFORMED)?,
            _ => {}
        }
    }
    Ok(())
}

fn certificate(body: Reader<'_>, client: &ClientHello<'_>, key: &Key) -> Result<(), Refusal> {
    let chain = after_empty_context(body)?.last_vector(3)?.items(|entry| {
        let certificate = entry.vector(3)?.rest();
        for (code, _) in entry.vector(2)?.table(Refusal::RepeatedExtension)? {
            answers(code, &IN_CERTIFICATE, client)?;
        }
        Ok(certificate)
    })?;
    key.check_leaf(chain.first().ok_or(MALFORMED)?)
}

/// A server's extension belongs in its message and answers the client's (RFC 8446, 4.2).
fn answers(code: u16, allowed: &[u16], client: &ClientHello<'_>) -> Result<(), Refusal> {
    require(allowed.contains(&code), Refusal::ForbiddenExtension)?;
    require(client.has_extension(code), Refusal::NotOffered)
}

fn after_empty_context(mut body: Reader<'_>) -> Result<Reader<'_>, Refusal> {
    body.vector(1)?.end()?;
    Ok(body)
}

const IN_ENCRYPTED_EXTENSIONS: [u16; 7] = [
    extension::SERVER_NAME,
    extension::ALPN,
    SERVER_CERTIFICATE_TYPE,
    19,     // client_certificate_type
    57,     // quic_transport_parameters
    58,     // ticket_request
    0xffa5, // quic_transport_parameters, as drafted
];
const IN_REQUEST: [u16; 3] = [
    extension::SIGNATURE_ALGORITHMS,
    27, // compress_certificate
    47, // certificate_authorities
];
const IN_CERTIFICATE: [u16; 1] = [5]; // status_request
const SERVER_CERTIFICATE_TYPE: u16 = 20;

const ENCRYPTED_EXTENSIONS: u8 = 8;
const CERTIFICATE: u8 = 11;
const CERTIFICATE_REQUEST: u8 = 13;
const MALFORMED: Refusal = Refusal::MalformedFlight;
