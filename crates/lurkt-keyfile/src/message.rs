//! The wording of errors: the file, what was found, and the fix.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use crate::{
    Error, Found, MAX_FILE_SIZE, MAX_KDF_ITERATIONS, MAX_SCRYPT_MEMORY, PemFault, Problem,
};

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path();
        write!(
            f,
            "{}: {}; {}",
            path.display(),
            finding(self.problem()),
            fix(self.problem(), path)
        )
    }
}

fn finding(problem: &Problem) -> String {
    match problem {
        Problem::Missing => "no such file".into(),
        Problem::Unreadable(kind) => format!("cannot be read ({kind})"),
        Problem::Directory => "is a directory".into(),
        Problem::Empty => "is empty".into(),
        Problem::TooLarge => format!("is over the limit of {} MiB", MAX_FILE_SIZE >> 20),
        Problem::DamagedPem { line, fault } => {
            let what = match fault {
                PemFault::Marker => {
                    "a malformed PEM marker (it needs five plain hyphens on each side)"
                }
                PemFault::NoEnd => "a PEM block with no matching END line",
                PemFault::NoBegin => "a PEM END line with no BEGIN line",
                PemFault::Base64 => "a PEM block that is not valid base64",
                PemFault::Content => "a PEM block whose content is incomplete or damaged",
            };
            format!("line {line} has {what}")
        }
        Problem::DamagedDer => "holds DER that is truncated, damaged or of an unknown type".into(),
        Problem::MixedEncodings => "mixes PEM with DER or with text in another encoding".into(),
        Problem::NoKey(found) => format!("holds {}, but no private key", name(*found)),
        Problem::NoCertificate(found) => format!("holds {}, but no certificate", name(*found)),
        Problem::WrappedCertificates(found) => format!("holds {}, which is not read", name(*found)),
        Problem::Swapped { other } => format!(
            "was given as the key but holds a certificate, and the key is in {}",
            other.display()
        ),
        Problem::Encrypted => "holds an encrypted private key".into(),
        Problem::EncryptedPem => {
            "holds a private key with traditional PEM encryption (Proc-Type), which is not read"
                .into()
        }
        Problem::NeedsPassphrase(found) => {
            format!("holds {} that needs a passphrase", name(*found))
        }
        Problem::WrongPassphrase(found) => {
            format!("holds {} that the passphrase does not open", name(*found))
        }
        Problem::SecondPassphrase => {
            "holds a PKCS#12 archive whose contents have another passphrase than its MAC".into()
        }
        Problem::UnsupportedProtection { found, name: what } => format!(
            "holds {} that uses {what}, which is not supported",
            name(*found)
        ),
        Problem::TooManyIterations { iterations, .. } => format!(
            "asks for {iterations} iterations of key derivation, over the limit of {MAX_KDF_ITERATIONS}"
        ),
        Problem::TooMuchMemory { bytes, .. } => format!(
            "asks for {} MiB of scrypt memory, over the limit of {} MiB",
            bytes.div_ceil(1 << 20),
            MAX_SCRYPT_MEMORY >> 20
        ),
        Problem::PassphraseEncoding => {
            "has a first line that is neither UTF-8 nor UTF-16 with a byte order mark".into()
        }
        Problem::SeveralKeys => "holds several different private keys".into(),
        Problem::DamagedKey => "holds a private key that is malformed or inconsistent".into(),
        Problem::RsaPssOnly => "holds an RSA-PSS-only key, where plain RSA is needed".into(),
        Problem::UnsupportedKey(what) => format!("holds a key of an unsupported type ({what})"),
        Problem::ExplicitCurve => {
            "holds an EC key with explicit parameters that were not recognised as P-256 or P-384"
                .into()
        }
        Problem::NeedsCurve448 => "holds an Ed448 key, which this build does not support".into(),
        Problem::DamagedCertificate { position } => {
            format!("certificate {position} is not valid X.509")
        }
        Problem::KeyMismatch { key, certificates } => format!(
            "has no certificate for the key{}, only {}",
            key.as_ref()
                .map(|key| format!(" in {}", key.display()))
                .unwrap_or_default(),
            list(certificates)
        ),
        Problem::SeveralLeaves(leaves) => {
            format!(
                "has {} certificates for the same key: {}",
                leaves.len(),
                list(leaves)
            )
        }
        Problem::UnrelatedCertificates { leaf, unrelated } => format!(
            "has certificates that no issuer name and key identifier link to {leaf}: {}",
            list(unrelated)
        ),
        Problem::LeafVersion => {
            "the key's certificate is X.509 v1 or v2, and rustls needs v3".into()
        }
        Problem::LeafKeyEncoding => "the certificate has the right key in an unsupported form \
            (a compressed point, explicit curve parameters or RSA-PSS-only)"
            .into(),
        Problem::UnusableLeaf(why) => format!("rustls cannot use the key's certificate ({why})"),
    }
}

fn fix(problem: &Problem, path: &Path) -> String {
    let (file, new) = (quote(path, ""), quote(path, ".new"));
    match problem {
        Problem::Missing if path.is_relative() => {
            "check the path, which is relative to the working directory".into()
        }
        Problem::Missing => "check the path, and the target of any symbolic link in it".into(),
        Problem::Unreadable(ErrorKind::PermissionDenied) => {
            "give the server's user access to it and to the directories above it".into()
        }
        Problem::Unreadable(_) | Problem::TooLarge => {
            "check that the path names the right file".into()
        }
        Problem::Directory => "name a file in it, such as privkey.pem or fullchain.pem".into(),
        Problem::Empty
        | Problem::DamagedPem { .. }
        | Problem::DamagedDer
        | Problem::DamagedKey
        | Problem::DamagedCertificate { .. } => {
            "copy it again, whole, from where it was made".into()
        }
        Problem::MixedEncodings => "save each part as UTF-8 PEM, then join the parts again".into(),
        Problem::NoKey(Found::Pkcs7 { .. } | Found::TrustedCertificate) => GIVE_KEY.into(),
        Problem::NoKey(Found::Pkcs12) => format!(
            "convert it with `openssl pkcs12 -in {file} -nodes -out {new}`, or {}",
            import(&file)
        ),
        Problem::NoKey(found) => unpack(*found, &file, &new).unwrap_or(GIVE_KEY.into()),
        Problem::NoCertificate(Found::Request) => {
            "send the request to a CA, and give the certificate that comes back".into()
        }
        Problem::NoCertificate(found) | Problem::WrappedCertificates(found) => {
            unpack(*found, &file, &new).unwrap_or(GIVE_CERTIFICATE.into())
        }
        Problem::Swapped { .. } => "swap the two arguments".into(),
        Problem::Encrypted => {
            format!(
                "write a decrypted copy with `openssl pkey -in {file} -out {new}`, or {}",
                import(&file)
            )
        }
        Problem::EncryptedPem => format!(
            "write a decrypted copy with `openssl pkey -in {file} -out {new}`, or add `-aes256` \
             to that command for an encrypted copy that `lurkt key import` reads"
        ),
        Problem::NeedsPassphrase(_) => {
            "put it on the first line of a file, and name that file with `--passphrase-file`".into()
        }
        Problem::WrongPassphrase(_) => "check the first line of the `--passphrase-file`, where \
            spaces count; if it is right, this file is damaged, or was encrypted with a carriage \
            return or byte order mark in its passphrase"
            .into(),
        Problem::SecondPassphrase => format!(
            "convert it with `openssl pkcs12 -twopass -in {file} -nodes -out {new}`, which asks for both"
        ),
        Problem::UnsupportedProtection { found, .. }
        | Problem::TooManyIterations { found, .. }
        | Problem::TooMuchMemory { found, .. } => match found {
            Found::Pkcs12 => format!(
                "if you trust it, convert it with `openssl pkcs12 -legacy -in {file} -aes256 -out {new}`, \
                 and give that with `--passphrase-file`"
            ),
            _ => format!(
                "if you trust it, convert it with `openssl pkey -provider default -provider legacy \
                 -in {file} -aes256 -out {new}`, and give that with `--passphrase-file`"
            ),
        },
        Problem::PassphraseEncoding => "save it as UTF-8".into(),
        Problem::SeveralKeys => "put each key in a file of its own".into(),
        Problem::RsaPssOnly | Problem::UnsupportedKey(_) => format!(
            "use RSA-2048, RSA-3072, RSA-4096, P-256, P-384 or Ed25519: make a key with \
             `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {new}` \
             and get a certificate for it"
        ),
        Problem::ExplicitCurve => {
            format!("name the curve with `openssl ec -in {file} -param_enc named_curve -out {new}`")
        }
        Problem::NeedsCurve448 => "build with the cargo feature `curve448`".into(),
        Problem::KeyMismatch { .. } => format!(
            "give a key and certificate that belong together (`openssl x509 -in {file} -noout \
             -pubkey` shows the public key of the first certificate)"
        ),
        Problem::SeveralLeaves(_) => "keep only the one to serve".into(),
        Problem::UnrelatedCertificates { .. } => {
            "remove them, or add the missing intermediate certificate".into()
        }
        Problem::LeafVersion => {
            "issue it again with a subjectAltName extension (for `openssl x509 -req`, pass \
            `-extfile` a file with the line `subjectAltName=DNS:example.com`)"
                .into()
        }
        Problem::LeafKeyEncoding => {
            "have it issued again for a plain RSA key or an uncompressed point on a named curve \
            (`openssl ec -conv_form uncompressed -param_enc named_curve` converts an EC key)"
                .into()
        }
        Problem::UnusableLeaf(_) => format!(
            "look at it with `openssl x509 -in {file} -noout -text`, and have it issued again"
        ),
    }
}

fn import(file: &str) -> String {
    format!("import it as it is with `lurkt key import NAME {file} --passphrase-file FILE`")
}

/// How to turn a container into PEM.
fn unpack(found: Found, file: &str, new: &str) -> Option<String> {
    let command = match found {
        Found::Pkcs12 => format!("openssl pkcs12 -in {file} -nodes -out {new}"),
        Found::Pkcs7 { pem } => {
            let form = if pem { "PEM" } else { "DER" };
            format!("openssl pkcs7 -inform {form} -in {file} -print_certs -out {new}")
        }
        Found::TrustedCertificate => {
            return Some(
                "convert each such block with `openssl x509`, which drops the settings".into(),
            );
        }
        Found::JavaKeyStore => {
            format!(
                "keytool -importkeystore -srckeystore {file} -deststoretype PKCS12 -destkeystore {new}"
            )
        }
        Found::Base64Pem => format!("(umask 077; base64 -d < {file} > {new})"),
        _ => return None,
    };
    Some(format!("convert it with `{command}`"))
}

fn name(found: Found) -> &'static str {
    match found {
        Found::Certificate => "a certificate",
        Found::TrustedCertificate => "a TRUSTED CERTIFICATE block with OpenSSL trust settings",
        Found::PrivateKey => "a private key",
        Found::PublicKey => "a public key",
        Found::Request => "a certificate signing request",
        Found::RevocationList => "a certificate revocation list",
        Found::Parameters => "algorithm parameters",
        Found::SshKey => "an OpenSSH or PuTTY key",
        Found::Pkcs7 { .. } => "a PKCS#7 bundle",
        Found::Pkcs12 => "a PKCS#12 archive",
        Found::JavaKeyStore => "a Java key store",
        Found::Base64Pem => "PEM wrapped in a second layer of base64",
        Found::Unknown => "unrecognised data",
    }
}

/// The first few entries; a CA bundle given by mistake has over a hundred.
fn list(entries: &[String]) -> String {
    match entries.split_at_checked(3) {
        Some((shown, more @ [_, ..])) => format!("{} and {} more", shown.join(", "), more.len()),
        _ => entries.join(", "),
    }
}

/// `path` and `suffix` as one word of a POSIX shell.
fn quote(path: &Path, suffix: &str) -> String {
    let word = format!("{}{suffix}", path.display());
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

const GIVE_KEY: &str = "give the key that the certificate was issued for, \
    as DER or as PEM with a line like `-----BEGIN PRIVATE KEY-----`";
const GIVE_CERTIFICATE: &str = "give the certificate file, \
    as DER or as PEM with the line `-----BEGIN CERTIFICATE-----`";
