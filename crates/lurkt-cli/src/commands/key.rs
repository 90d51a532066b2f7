//! `lurkt key` and `lurkt cert`.

use std::path::{Path, PathBuf};

use clap::{ArgAction, ArgGroup, Args, Subcommand};
use lurkt_host::{files, tokens::Uri, x509};
use lurkt_proto::{
    CallError, KeyInfo, KeyKind, Mode, Reply,
    admin::{self, Admin, KeySource, Rules},
};
use serde::Serialize;
use serde_json::json;

use super::rules::{self, NewRules, RuleChange};
use crate::{
    args::Global,
    certificate::Summary,
    client::Client,
    error::{Error, Exit, Result},
    output::{Output, complain, or_dash, print},
    policy::Required,
};

#[derive(Subcommand)]
pub(crate) enum Key {
    /// Take in a private key: PEM, DER or PKCS#12, encrypted or not
    Import {
        #[command(flatten)]
        new: NewKey,
        /// The private key, and perhaps its certificates; with --pkcs11, only the certificates
        #[arg(required_unless_present = "pkcs11")]
        file: Option<PathBuf>,
        /// Use a key that stays in a token: 'pkcs11:token=LABEL;object=LABEL'
        #[arg(long, value_name = "URI", conflicts_with = "passphrase_file")]
        pkcs11: Option<String>,
        /// Its certificate chain, in place of any in FILE
        #[arg(long, value_name = "FILE")]
        cert: Option<PathBuf>,
        /// A file with the passphrase of FILE
        #[arg(long, value_name = "FILE")]
        passphrase_file: Option<PathBuf>,
    },
    /// Make a key inside the Service
    Generate {
        #[command(flatten)]
        new: NewKey,
        /// p256, p384, ed25519, ed448, rsa2048, rsa3072 or rsa4096
        #[arg(long = "type", value_name = "TYPE", default_value_t = KeyKind::P256)]
        kind: KeyKind,
        /// Have a token make it and keep it: 'pkcs11:token=LABEL;object=LABEL'
        #[arg(long, value_name = "URI")]
        pkcs11: Option<String>,
    },
    /// Make a certificate request, in PEM
    Csr {
        name: String,
        /// A name for the certificate; repeat it, or separate names with commas
        #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
        dns: Vec<String>,
        /// Write it to a file [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Change one of a key's settings
    #[command(group(ArgGroup::new("change").args(["tls12", "receipts", "accountable", "never_leaves"]).args(Required::FLAGS).required(true)))]
    Set {
        name: String,
        /// Whether it also serves TLS 1.2
        #[arg(long, action = ArgAction::Set)]
        tls12: Option<bool>,
        #[command(flatten)]
        change: RuleChange,
    },
    /// Show a key and its rules
    Show { name: String },
    /// List the keys
    List,
    /// Destroy a key
    Remove { name: String },
}

impl Key {
    pub(crate) fn run(self, global: &Global) -> Result {
        let output = global.output();
        match self {
            Self::Import {
                new,
                file,
                cert,
                pkcs11: Some(uri),
                ..
            } => new.add_in_token(global, &uri, None, cert.or(file).as_deref()),
            Self::Import {
                new,
                file,
                cert,
                passphrase_file,
                pkcs11: None,
            } => {
                let file = file.ok_or_else(|| Exit::Usage.because("name the key's FILE"))?;
                let passphrase = passphrase_file
                    .as_deref()
                    .map(lurkt_keyfile::load_passphrase);
                let passphrase = passphrase.transpose()?;
                let bundle =
                    lurkt_keyfile::load_bundle(&file, passphrase.as_ref().map(|p| &p[..]))?;
                let chain = match cert.filter(|cert| *cert != file) {
                    Some(cert) => lurkt_keyfile::load_chain(&cert, bundle.key.spki())?,
                    None => bundle.chain,
                };
                new.add(global, KeySource::Pkcs8(bundle.key.pkcs8()), chain)
            }
            Self::Generate { new, kind, pkcs11 } => match pkcs11 {
                Some(uri) => new.add_in_token(global, &uri, Some(kind), None),
                None => new.add(global, KeySource::Generate(kind), Vec::new()),
            },
            Self::Csr { name, dns, out } => {
                let pem = request(&Client::open(global)?, &name, &dns)?;
                if let Some(out) = &out {
                    replace_request(out, &pem)?;
                }
                match out.is_none() && !output.json {
                    true => print(&pem),
                    false => output.show(&json!({ "name": name, "csr": pem }), []),
                }
            }
            Self::Set {
                name,
                tls12: Some(tls12),
                ..
            } => {
                let request = Admin::AllowTls12 { name: &name, tls12 };
                announce(
                    output,
                    &key_call(&Client::open(global)?, &name, request)?,
                    None,
                )
            }
            Self::Set { name, change, .. } => {
                let (client, name) = (&Client::open(global)?, &name);
                let rule = change.rule(&rules::fetch(client, name)?)?;
                let set = client.admin(Admin::SetRule { name, rule });
                set.map_err(|error| error.about(format!("key {name}")))?;
                show(client, output, name)
            }
            Self::Show { name } => show(&Client::open(global)?, output, &name),
            Self::List => list(&Client::open(global)?, output),
            Self::Remove { name } => {
                let client = Client::open(global)?;
                let (_, uri) = rules::fetch_with_uri(&client, &name)?;
                let removed = client.admin(Admin::RemoveKey { name: &name });
                removed.map_err(|error| error.about(format!("key {name}")))?;
                let mut data = json!({ "removed": name });
                let mut lines = vec![format!("Removed the key {name}.")];
                if let Some(uri) = uri {
                    lines.push(format!(
                        "Its object stays in the token; destroy it with the token's own tool: {uri}"
                    ));
                    data["pkcs11"] = uri.into();
                }
                crate::fleet::confirm(&client, output, data, lines)
            }
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum Cert {
    /// Give a key its certificate chain, or a renewed one
    Install {
        /// The key
        name: String,
        /// The certificate and its issuers, in any order
        file: PathBuf,
    },
    /// Obtain a certificate from an ACME CA, or renew it if that is due
    #[cfg(feature = "acme")]
    Acme(Box<super::acme::Acme>),
}

impl Cert {
    pub(crate) fn run(self, global: &Global) -> Result {
        match self {
            Self::Install { name, file } => Self::install(global, &name, &file),
            #[cfg(feature = "acme")]
            Self::Acme(command) => command.run(global),
        }
    }

    fn install(global: &Global, name: &str, file: &std::path::Path) -> Result {
        let client = Client::open(global)?;
        let key = key_call(&client, name, Admin::Key { name })?;
        let chain = lurkt_keyfile::load_chain(file, &key.spki)
            .map_err(|error| Error::from(error).about(format!("key {name}")))?;
        let key = key_call(&client, name, Admin::InstallChain { name, chain })?;
        announce(global.output(), &key, None)
    }
}

#[derive(Args)]
pub(crate) struct NewKey {
    /// A name for the key
    name: String,
    /// How much of a handshake the Service keeps from Engines: active, passive or keyless
    #[arg(long, default_value_t = Mode::Active)]
    mode: Mode,
    /// Also serve TLS 1.2, for which the Service only signs
    #[arg(long)]
    tls12: bool,
    #[command(flatten)]
    rules: NewRules,
}

impl NewKey {
    fn add(&self, global: &Global, source: KeySource<'_>, chain: Vec<Vec<u8>>) -> Result {
        let rules = self.rules.rules()?;
        let client = Client::open(global)?;
        let key = self.send(&client, source, chain, &rules)?;
        announce(global.output(), &key, Some((rules, None)))
    }

    fn add_in_token(
        &self,
        global: &Global,
        uri: &str,
        generate: Option<KeyKind>,
        cert: Option<&Path>,
    ) -> Result {
        // Not left to clap, whose message would repeat a PIN in the URI.
        uri.parse::<Uri>()
            .map_err(|error| Exit::Usage.because(error))?;
        let (name, rules) = (&self.name, self.rules.rules()?);
        let client = Client::open(global)?;
        let mut key = self.send(
            &client,
            KeySource::Token { uri, generate },
            Vec::new(),
            &rules,
        )?;
        // Only now is the public key known, by which the chain is put in order.
        if let Some(file) = cert {
            let chain = lurkt_keyfile::load_chain(file, &key.spki).map_err(Error::from);
            let install = |chain| key_call(&client, name, Admin::InstallChain { name, chain });
            key = chain.and_then(install).map_err(|error| {
                match client.admin(Admin::RemoveKey { name }) {
                    Ok(_) => error,
                    Err(_) => error.advise("the key was added, so use `lurkt cert install`"),
                }
            })?;
        }
        announce(global.output(), &key, Some((rules, Some(uri.into()))))
    }

    fn send(
        &self,
        client: &Client,
        source: KeySource<'_>,
        chain: Vec<Vec<u8>>,
        rules: &Rules,
    ) -> Result<KeyInfo> {
        let (name, mode, tls12) = (&self.name, self.mode, self.tls12);
        let request = match *rules == Rules::default() {
            true => Admin::AddKey {
                name,
                mode,
                tls12,
                source,
                chain,
            },
            false => Admin::AddKeyWith(
                admin::NewKey {
                    name,
                    mode,
                    tls12,
                    source,
                    chain,
                },
                rules.clone(),
            ),
        };
        key_call(client, name, request)
    }
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: KeyKind,
    mode: Mode,
    tls12: bool,
    expires: Option<String>,
    names: Vec<String>,
}

impl<'a> Row<'a> {
    fn of(key: &'a KeyInfo) -> Self {
        let leaf = leaf(key);
        Self {
            name: &key.name,
            kind: key.kind,
            mode: key.mode,
            tls12: key.tls12,
            expires: leaf.as_ref().map(Summary::expires),
            names: leaf.map(|leaf| leaf.names).unwrap_or_default(),
        }
    }

    fn cells(&self, never_leaves: bool) -> [String; 7] {
        [
            self.name.to_owned(),
            self.kind.to_string(),
            self.mode.to_string(),
            if self.tls12 { "yes" } else { "no" }.to_owned(),
            if never_leaves { "never" } else { "may" }.to_owned(),
            or_dash(self.expires.as_ref()),
            or_dash((!self.names.is_empty()).then(|| self.names.join(","))),
        ]
    }
}

pub(crate) fn leaf(key: &KeyInfo) -> Option<Summary> {
    Summary::of(key.chain.first()?)
}

pub(super) fn key_call(client: &Client, name: &str, request: Admin<'_>) -> Result<KeyInfo> {
    let key = client.admin(request).and_then(|reply| match reply {
        Reply::Key(key) => Ok(key),
        _ => Err(CallError::BadReply.into()),
    });
    key.map_err(|error| error.about(format!("key {name}")))
}

fn list(client: &Client, output: Output) -> Result {
    #[derive(Serialize)]
    struct Listed<'a> {
        #[serde(flatten)]
        row: Row<'a>,
        never_leaves: bool,
    }
    let (keys, staying) = (client.keys()?, rules::never_leaving(client)?);
    let rows = keys.iter().map(|key| Listed {
        row: Row::of(key),
        never_leaves: staying.contains(&key.name),
    });
    let heading = [
        "NAME", "TYPE", "MODE", "TLS 1.2", "LEAVES", "EXPIRES", "NAMES",
    ];
    output.list(&rows.collect::<Vec<_>>(), heading, |it| {
        it.row.cells(it.never_leaves)
    })
}

fn show(client: &Client, output: Output, name: &str) -> Result {
    let key = key_call(client, name, Admin::Key { name })?;
    announce(output, &key, Some(rules::fetch_with_uri(client, name)?))
}

/// Says what a key is now like. `more` has its rules, and its URI if it is in a token.
fn announce(output: Output, key: &KeyInfo, more: Option<(Rules, Option<String>)>) -> Result {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        row: Row<'a>,
        #[serde(flatten)]
        rules: Option<rules::Shown>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pkcs11: Option<String>,
    }
    let (rules, pkcs11) = more.map_or((None, None), |(rules, uri)| (Some(rules), uri));
    if let Some(problem) = leaf(key).and_then(|leaf| leaf.out_of_date()) {
        complain("warning", &format!("{problem}, so clients will refuse it"));
    }
    let row = Row::of(key);
    let versions = if key.tls12 { "1.3 and 1.2" } else { "1.3" };
    let name = row.name;
    let certificate = match &row.expires {
        Some(end) => format!("Certificate: {}, until {end}", row.names.join(", ")),
        None => format!("Certificate: none yet; next, `lurkt key csr {name} --dns NAME`"),
    };
    let key = format!(
        "Key {name}: {}, {} mode, TLS {versions}",
        key.kind, key.mode
    );
    let rules = rules.map(rules::Shown::of);
    let mut lines = vec![key, certificate];
    lines.extend(
        pkcs11
            .iter()
            .map(|uri| format!("Kept in a PKCS#11 token: {uri}")),
    );
    lines.extend(rules.iter().flat_map(rules::Shown::lines));
    output.show(&Shown { row, rules, pkcs11 }, lines)
}

pub(super) fn request(client: &Client, name: &str, hosts: &[String]) -> Result<String> {
    let key = key_call(client, name, Admin::Key { name })?;
    let hosts: Vec<_> = hosts.iter().map(|host| host.trim().to_owned()).collect();
    x509::request(&key, &hosts, &|request| client.call(request)).map_err(x509_error)
}

pub(super) fn x509_error(error: x509::Error) -> Error {
    match error {
        x509::Error::Call(error) => error.into(),
        other => Exit::Usage.because(other),
    }
}

/// Replaces last renewal's request, but no other file: that could be a key or a credential.
fn replace_request(path: &Path, pem: &str) -> Result {
    let is_request = |old: Vec<u8>| old.starts_with(b"-----BEGIN CERTIFICATE REQUEST-----");
    let old = path
        .is_file()
        .then(|| files::read_if_present(path, 1 << 16).ok());
    let written = match old.flatten().flatten().is_some_and(is_request) {
        true => files::replace(path, pem.as_bytes()),
        false => files::create(path, pem.as_bytes()),
    };
    written.map_err(|error| Error::writing(path, &error))
}
