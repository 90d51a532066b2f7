//! The results: `performance.json`, and the tables and plots of `performance.md`.

mod figure;
mod machine;
mod page;
mod plot;
mod table;

use std::{collections::BTreeMap, fmt, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    figure::{Figure, Target, Unit, micros, quantile},
    machine::has_ifma,
    table::{Cell, Table},
};
use super::sections::Section;

/// The results of one section.
#[derive(Serialize, Deserialize)]
pub(crate) struct Measured {
    machine: String,
    versions: BTreeMap<String, String>,
    tables: Vec<Table>,
}

impl Measured {
    pub(crate) fn new(
        mut tables: Vec<Table>,
        mut versions: BTreeMap<String, String>,
    ) -> Result<Self> {
        tables.retain(|table| !table.rows.is_empty());
        ensure!(!tables.is_empty(), "the filters leave nothing to measure");
        versions.extend(machine::rust_versions()?);
        Ok(Self {
            machine: machine::describe()?,
            versions,
            tables,
        })
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables
            .iter()
            .try_for_each(|table| write!(f, "\n{}\n{table}", table.id))
    }
}

/// Replaces one section in the JSON file, and writes the page and its plots from that file.
pub(crate) fn save(docs: &Path, section: Section, measured: Measured) -> Result<()> {
    let file = docs.join("performance.json");
    let mut results: Results = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Results::new(),
        json => serde_json::from_slice(&json?).context("cannot read performance.json")?,
    };
    results.insert(section, measured);
    fs::write(file, serde_json::to_string_pretty(&results)? + "\n")?;

    let fill = |name: Option<&str>, id: &str, text: &str| {
        let file = docs.join(name.unwrap_or("performance.md"));
        let page = fs::read_to_string(&file);
        let mut page = page.with_context(|| format!("cannot read {}", file.display()))?;
        page::fill(&mut page, id, text)?;
        anyhow::Ok(fs::write(file, page)?)
    };
    fill(None, "machine", &setups(&results))?;
    for table in results.values().flat_map(|measured| &measured.tables) {
        let mut text = table.to_string();
        if let Some(axis) = &table.plot {
            let image = format!("performance-{}.svg", table.id);
            plot::draw(table, axis, &docs.join(&image))?;
            text += &format!("\n![{axis}]({image})");
        }
        fill(table.page.as_deref(), &table.id, &text)?;
    }
    Ok(())
}

type Results = BTreeMap<Section, Measured>;

/// A line for each machine, with the sections taken on it and the programs that they used.
fn setups(results: &Results) -> String {
    let mut machines = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (section, measured) in results {
        let (sections, programs) = machines.entry(&measured.machine).or_default();
        sections.push(format!("`{section}`"));
        programs.extend(
            measured
                .versions
                .iter()
                .map(|(name, version)| format!("{name} {version}")),
        );
        programs.sort();
        programs.dedup();
    }
    let lines = machines.iter().map(|(machine, (sections, programs))| {
        format!(
            "{machine}, for {}.\nPrograms: {}.\n\n",
            sections.join(", "),
            programs.join("; ")
        )
    });
    lines.collect()
}
