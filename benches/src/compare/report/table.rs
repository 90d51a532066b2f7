//! A table of figures, which prints as Markdown.

use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use super::Figure;

#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    /// Names its markers in the page, and its plot.
    pub(super) id: String,
    /// The heading over the rows' names, and then one for each cell.
    pub(super) headings: Vec<String>,
    pub(super) rows: Vec<Row>,
    /// The label of the value axis, if the table is plotted too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) plot: Option<String>,
    /// The page that it goes on, if not `performance.md`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) page: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) name: String,
    pub(super) cells: Vec<Cell>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    Measured(Figure),
    /// A figure from elsewhere.
    Quoted(String),
    Absent,
}

impl Table {
    pub(crate) fn new(id: &str, corner: &str, columns: impl IntoIterator<Item: ToString>) -> Self {
        let columns = columns.into_iter().map(|column| column.to_string());
        Self {
            id: id.into(),
            headings: iter::once(corner.into()).chain(columns).collect(),
            rows: Vec::new(),
            plot: None,
            page: None,
        }
    }

    pub(crate) fn plotted(self, axis: &str) -> Self {
        Self {
            plot: Some(axis.into()),
            ..self
        }
    }

    pub(crate) fn on_page(self, page: &str) -> Self {
        Self {
            page: Some(page.into()),
            ..self
        }
    }

    pub(crate) fn push(&mut self, name: impl ToString, cells: impl IntoIterator<Item: Into<Cell>>) {
        self.rows.push(Row {
            name: name.to_string(),
            cells: cells.into_iter().map(Into::into).collect(),
        });
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |row: &Row| {
            let cells = row.cells.iter().map(|cell| match cell {
                Cell::Measured(figure) => figure.to_string(),
                Cell::Quoted(text) => text.clone(),
                Cell::Absent => "-".into(),
            });
            iter::once(row.name.clone()).chain(cells).collect()
        };
        let mut lines = vec![self.headings.clone()];
        lines.extend(self.rows.iter().map(text));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..self.headings.len()).filter_map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for line in lines {
            for (cell, width) in line.iter().zip(&widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

impl From<Figure> for Cell {
    fn from(figure: Figure) -> Self {
        Self::Measured(figure)
    }
}

impl From<Option<Figure>> for Cell {
    fn from(figure: Option<Figure>) -> Self {
        figure.map_or(Self::Absent, Self::Measured)
    }
}
