//! A table as grouped bars: a group for each measured row, and a colour for each measured column.

use std::path::Path;

use anyhow::Result;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{Cell, Figure, Table, table::Row};

pub(super) fn draw(table: &Table, axis: &str, file: &Path) -> Result<()> {
    let measured = |row: &&Row| {
        row.cells
            .iter()
            .any(|cell| matches!(cell, Cell::Measured(_)))
    };
    let rows: Vec<_> = table.rows.iter().filter(measured).collect();
    let columns = (0..table.headings.len() - 1).map(|column| (column, bars(&rows, column)));
    let columns: Vec<_> = columns.filter(|(_, bars)| !bars.is_empty()).collect();
    let figures = || {
        columns
            .iter()
            .flat_map(|(_, bars)| bars)
            .map(|(_, figure)| figure)
    };
    let top = figures()
        .map(|figure| figure.quantile(0.75))
        .fold(0.0, f64::max)
        * 1.1;
    let bottom = figures()
        .map(|figure| figure.quantile(0.25))
        .fold(0.0, f64::min)
        * 1.1;

    let area = SVGBackend::new(file, (WIDTH, HEIGHT)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .margin_top(44)
        .x_label_area_size(28)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..rows.len() as f64, bottom..top)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .disable_x_axis()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(text(15, HPos::Right, VPos::Center))
        .y_label_formatter(&|value| format!("{}", (value * 100.0).round() / 100.0))
        .y_desc(axis)
        .draw()?;
    for (index, row) in rows.iter().enumerate() {
        let (x, y) = chart.backend_coord(&(index as f64 + 0.5, bottom));
        area.draw_text(&row.name, &text(16, HPos::Center, VPos::Top), (x, y + 10))?;
    }

    let width = 0.84 / columns.len() as f64;
    let mut legend = 76;
    for (place, ((column, bars), colour)) in columns.iter().zip(COLOURS.iter().cycle()).enumerate()
    {
        let name = &table.headings[column + 1];
        area.draw(&Rectangle::new(
            [(legend, 14), (legend + 14, 28)],
            colour.filled(),
        ))?;
        area.draw_text(name, &text(16, HPos::Left, VPos::Center), (legend + 20, 21))?;
        legend += 44 + 7 * name.chars().count() as i32;

        for (row, figure) in bars {
            let left = *row as f64 + 0.08 + width * place as f64;
            let (middle, median) = (left + width / 2.0, figure.median());
            let (low, high) = (figure.quantile(0.25), figure.quantile(0.75));
            let digits = if top < 5.0 { 2 } else { 0 };
            let style = text(13, HPos::Center, VPos::Bottom);
            let label = Text::new(format!("{median:.digits$}"), (0, -3), style);
            let plot = chart.plotting_area();
            plot.draw(&Rectangle::new(
                [(left, 0.0), (left + width, median)],
                colour.filled(),
            ))?;
            plot.draw(&PathElement::new([(middle, low), (middle, high)], BLACK))?;
            plot.draw(&(EmptyElement::at((middle, high.max(0.0))) + label))?;
        }
    }
    Ok(area.present()?)
}

/// The figures in a column, each with the number of its row.
fn bars<'a>(rows: &[&'a Row], column: usize) -> Vec<(usize, &'a Figure)> {
    let cells = rows.iter().map(|row| &row.cells[column]).enumerate();
    let figures = cells.filter_map(|(row, cell)| match cell {
        Cell::Measured(figure) => Some((row, figure)),
        Cell::Quoted(_) | Cell::Absent => None,
    });
    figures.collect()
}

fn text(size: u32, across: HPos, down: VPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size)).pos(Pos::new(across, down))
}

const WIDTH: u32 = 920;
const HEIGHT: u32 = 400;

/// They stay apart under the common kinds of colour blindness.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0x99, 0x99, 0x99),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
];
