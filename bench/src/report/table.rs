//! A Markdown table, padded so that it reads in a terminal too.

use std::fmt::{self, Display, Formatter};

/// A table with one line per row, built a column at a time.
pub struct Table<'a, R> {
    rows: Vec<&'a R>,
    /// Each begins with its heading.
    columns: Vec<Vec<String>>,
}

impl<'a, R> Table<'a, R> {
    pub fn new(rows: impl Iterator<Item = &'a R>, heading: &str, name: fn(&R) -> &str) -> Self {
        let mut table = Self { rows: rows.collect(), columns: Vec::new() };
        table.column(heading, |row| Some(name(row).into()));
        table
    }

    pub fn column(&mut self, heading: impl Display, cell: impl Fn(&R) -> Option<String>) {
        let cells = self.rows.iter().map(|row| cell(row).unwrap_or_default());
        self.columns.push([heading.to_string()].into_iter().chain(cells).collect());
    }

    pub fn write(&self, f: &mut Formatter<'_>, caption: &str) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{caption}\n")?;
        let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).fold(2, usize::max);
        let widths: Vec<_> = self.columns.iter().map(width).collect();
        for line in 0..=self.rows.len() {
            write!(f, "| {:1$} |", self.columns[0][line], widths[0])?;
            for (column, &width) in self.columns.iter().zip(&widths).skip(1) {
                write!(f, " {:>width$} |", column[line])?;
            }
            if line == 0 {
                write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
                widths[1..].iter().try_for_each(|&width| write!(f, "-{}:|", "-".repeat(width)))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
