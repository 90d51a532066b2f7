//! What can be wrong with a file.

use std::io;
use std::path::{Path, PathBuf};

/// A file that cannot be used.
///
/// `Display` gives the file's name, what was found, and the fix. Neither it nor `Debug` ever
/// shows key bytes.
#[derive(Clone, Debug)]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

impl Error {
    /// The file at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What is wrong with it.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub(crate) fn new(path: &Path, problem: Problem) -> Self {
        Self {
            path: path.into(),
            problem,
        }
    }
}

impl std::error::Error for Error {}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// There is no such file.
    Missing,
    /// The file cannot be opened or read.
    Unreadable(io::ErrorKind),
    /// The path is a directory.
    Directory,
    /// The file is empty or blank.
    Empty,
    /// The file is larger than [`MAX_FILE_SIZE`](crate::MAX_FILE_SIZE).
    TooLarge,
    /// A PEM block is truncated or damaged.
    DamagedPem {
        /// Where the block starts or the stray marker is, counting from 1.
        line: usize,
        /// How it is damaged.
        fault: PemFault,
    },
    /// The file starts as DER, but is truncated, damaged or of an unknown type.
    DamagedDer,
    /// PEM is joined with binary data or with text in another encoding.
    MixedEncodings,
    /// The file holds this instead of a private key.
    NoKey(Found),
    /// The file holds this instead of a certificate.
    NoCertificate(Found),
    /// Certificates are inside a container that is not read.
    WrappedCertificates(Found),
    /// The key file holds certificates, and the certificate file holds the key.
    Swapped {
        /// The file given as the certificate.
        other: PathBuf,
    },
    /// The key is encrypted PKCS#8, which only `load_bundle` reads.
    Encrypted,
    /// The key is traditional PEM with `Proc-Type: 4,ENCRYPTED`, which is never read.
    EncryptedPem,
    /// The file holds this under a passphrase, and none or an empty one was given.
    NeedsPassphrase(Found),
    /// The passphrase does not open this. Damage can look the same.
    WrongPassphrase(Found),
    /// The passphrase fits a PKCS#12 archive's MAC, but not everything inside.
    SecondPassphrase,
    /// A key or archive uses a cipher, key derivation, MAC or encoding that is not read.
    UnsupportedProtection {
        /// [`Found::PrivateKey`] or [`Found::Pkcs12`].
        found: Found,
        /// The algorithm's name or identifier.
        name: String,
    },
    /// The file asks for more key derivation than [`MAX_KDF_ITERATIONS`](crate::MAX_KDF_ITERATIONS).
    TooManyIterations {
        /// [`Found::PrivateKey`] or [`Found::Pkcs12`].
        found: Found,
        /// The sum when the limit was passed.
        iterations: u64,
    },
    /// The file asks for more scrypt memory than [`MAX_SCRYPT_MEMORY`](crate::MAX_SCRYPT_MEMORY).
    TooMuchMemory {
        /// [`Found::PrivateKey`] or [`Found::Pkcs12`].
        found: Found,
        /// The sum when the limit was passed.
        bytes: u64,
    },
    /// A passphrase file is neither UTF-8 nor UTF-16 with a byte order mark.
    PassphraseEncoding,
    /// The file holds keys that differ.
    SeveralKeys,
    /// The key is malformed, or its parts contradict each other.
    DamagedKey,
    /// The key is of the type `RSASSA-PSS` rather than plain RSA.
    RsaPssOnly,
    /// The key has this algorithm, curve or size.
    UnsupportedKey(String),
    /// The key spells out a curve that was not recognised as P-256 or P-384.
    ExplicitCurve,
    /// The key is Ed448, and the `curve448` feature is off.
    NeedsCurve448,
    /// A certificate is not valid X.509.
    DamagedCertificate {
        /// Which of the file's certificates, counting from 1.
        position: usize,
    },
    /// No certificate is for the key.
    KeyMismatch {
        /// The key's file, if it came from one.
        key: Option<PathBuf>,
        /// A description of each certificate.
        certificates: Vec<String>,
    },
    /// The certificates described are all for the key.
    SeveralLeaves(Vec<String>),
    /// Some certificates are not part of the leaf's chain.
    UnrelatedCertificates {
        /// A description of the leaf.
        leaf: String,
        /// A description of each certificate left over.
        unrelated: Vec<String>,
    },
    /// The leaf is X.509 version 1 or 2.
    LeafVersion,
    /// The leaf has the key as a compressed point, with explicit parameters, or as RSA-PSS.
    LeafKeyEncoding,
    /// rustls-webpki refuses the leaf for this reason.
    UnusableLeaf(String),
}

/// How a PEM block is damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PemFault {
    /// A `BEGIN` or `END` line is malformed.
    Marker,
    /// No matching `END` line follows.
    NoEnd,
    /// An `END` line has no `BEGIN` line.
    NoBegin,
    /// The body is not base64.
    Base64,
    /// The body decodes, but not to a key or certificate.
    Content,
}

/// What a file holds in place of what was wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Found {
    /// An X.509 certificate.
    Certificate,
    /// A certificate with OpenSSL's trust settings appended.
    TrustedCertificate,
    /// A private key.
    PrivateKey,
    /// A public key.
    PublicKey,
    /// A certificate signing request.
    Request,
    /// A certificate revocation list.
    RevocationList,
    /// EC, DH or DSA parameters.
    Parameters,
    /// An OpenSSH or PuTTY key.
    SshKey,
    /// A PKCS#7 bundle.
    Pkcs7 {
        /// Whether it is PEM rather than DER.
        pem: bool,
    },
    /// A PKCS#12 archive.
    Pkcs12,
    /// A Java key store.
    JavaKeyStore,
    /// PEM encoded in base64 once more, as in a Kubernetes Secret.
    Base64Pem,
    /// Nothing recognisable.
    Unknown,
}
