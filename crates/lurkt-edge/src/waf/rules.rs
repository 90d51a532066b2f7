//! Loads rule files, once for all the sites that name the same ones.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};

use super::inspectors::Inspectors;
use crate::config::Source;

/// The rule sets of one configuration, by what `waf_rules` lists.
#[derive(Default)]
pub(crate) struct RuleSets(HashMap<Vec<PathBuf>, Arc<RuleSet>>);

pub(super) struct RuleSet {
    pub(super) inspectors: Inspectors,
    digests: Digests,
}

/// Of each file that went into a rule set.
type Digests = BTreeMap<PathBuf, Vec<u8>>;

impl RuleSets {
    pub(crate) fn are_running(&self) -> bool {
        self.0.values().all(|set| set.inspectors.is_running())
    }

    /// A set in `old` is kept unless one of its files has changed, or its process has ended.
    pub(super) fn get(
        &mut self,
        names: Option<&[PathBuf]>,
        source: &Source,
        old: &Self,
    ) -> Result<Arc<RuleSet>> {
        let default = [CRS_NAME.into()];
        let paths =
            names
                .unwrap_or(&default)
                .iter()
                .flat_map(|name| match name == Path::new(CRS_NAME) {
                    true => CRS.map(PathBuf::from).to_vec(),
                    false => vec![source.beside(name)],
                });
        let paths: Vec<_> = paths.collect();
        if let Some(set) = self.0.get(&paths) {
            return Ok(set.clone());
        }
        let (mut files, mut digests) = (Vec::new(), Digests::new());
        for path in &paths {
            files.extend(expand(path)?);
        }
        ensure!(!files.is_empty(), "name at least one rule file, or \"crs\"");
        for file in &files {
            follow(file, true, &mut digests)?;
        }
        let holds = |set: &&Arc<RuleSet>| set.digests == digests && set.inspectors.is_running();
        let set = match old.0.get(&paths).filter(holds) {
            Some(set) => set.clone(),
            None => {
                let (count, inspectors) = (files.len(), Inspectors::start(files)?);
                tracing::info!(files = count, "loaded a rule set");
                Arc::new(RuleSet {
                    inspectors,
                    digests,
                })
            }
        };
        self.0.insert(paths, set.clone());
        Ok(set)
    }
}

/// A file, or those that match a pattern, in order of their names.
fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let name = path.to_str().context("a rule file's name must be UTF-8")?;
    let files: Vec<_> = match path.exists() {
        true => vec![path.to_owned()],
        false => glob::glob(name)?.collect::<Result<_, _>>()?,
    };
    let advice = match CRS.contains(&name) {
        true => "; install the package modsecurity-crs, or name other files in `waf_rules`",
        false => "",
    };
    ensure!(!files.is_empty(), "there is no file {name}{advice}");
    Ok(files)
}

/// Notes a file, and if it holds rules, the rules and lists that it names.
fn follow(file: &Path, has_rules: bool, digests: &mut Digests) -> Result<()> {
    let name = file.display();
    // The crate panics on any other name.
    ensure!(file.to_str().is_some(), "the name {name} is not UTF-8");
    ensure!(
        file.is_file(),
        "{name} is no file; for a folder, add /*.conf"
    );
    let bytes = fs::read(file).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        encoding_rs::Encoding::for_bom(&bytes).is_none() && !bytes.contains(&0),
        "{name}: line 1: ModSecurity reads only UTF-8 with no byte order mark; save it as that"
    );
    ensure!(
        has_rules || !bytes.contains(&b'\r'),
        "{name}: ModSecurity takes a CR for a part of each entry; save the list with LF line ends"
    );
    let hash = digest(&SHA256, &bytes).as_ref().to_vec();
    if digests.insert(file.canonicalize()?, hash).is_some() || !has_rules {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&bytes);
    for line in text.lines().filter(|it| !it.trim_start().starts_with('#')) {
        let words = line.split(['"', ' ', '\t']).filter(|it| !it.is_empty());
        for (word, named) in words.clone().zip(words.skip(1)) {
            let word = word.trim_start_matches('!').to_ascii_lowercase();
            let includes = word == "include";
            if includes || LISTS.contains(&&*word) {
                // ModSecurity looks in both places, and reports what is in neither.
                let places = [named.into(), file.with_file_name("").join(named)];
                let found = places.iter().find_map(|place| expand(place).ok());
                for other in found.iter().flatten().filter(|it| it.is_file()) {
                    follow(other, includes, digests)?;
                }
            }
        }
    }
    Ok(())
}

/// The operators that read a file.
const LISTS: [&str; 4] = ["@pmfromfile", "@pmf", "@ipmatchfromfile", "@ipmatchf"];

/// In `waf_rules`, this stands for [`CRS`].
const CRS_NAME: &str = "crs";

/// The Core Rule Set, where Debian has it.
const CRS: [&str; 4] = [
    "/etc/modsecurity/crs/crs-setup.conf",
    "/etc/modsecurity/crs/REQUEST-900-EXCLUSION-RULES-BEFORE-CRS.conf",
    "/usr/share/modsecurity-crs/rules/*.conf",
    "/etc/modsecurity/crs/RESPONSE-999-EXCLUSION-RULES-AFTER-CRS.conf",
];
