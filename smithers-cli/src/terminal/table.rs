//! Columns that line up and fit the terminal.

use std::io;

use anstyle::Style;
use smithers_db::display::{line, width};

use super::{DIM, Out};

const GAP: usize = 2;
/// No column is squeezed below this; a narrower terminal wraps.
const NARROWEST: usize = 14;

impl Out {
    /// Writes a table, cutting its widest columns until it fits.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [(Style, String); N]>,
    ) -> io::Result<()> {
        let headings = headings.map(|heading| (DIM, heading.to_owned()));
        let one_line = |(style, text): (Style, String)| (style, line(&text, self.columns));
        let rows: Vec<_> = [headings].into_iter().chain(rows).map(|r| r.map(one_line)).collect();
        let widest = |column: usize| rows.iter().map(|row| width(&row[column].1)).max();
        let mut widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
        while widths.iter().sum::<usize>() + GAP * (N - 1) > self.columns
            && let Some(widest) = widths.iter_mut().max().filter(|width| **width > NARROWEST)
        {
            *widest -= 1;
        }
        for row in rows {
            let mut padding = 0;
            for ((style, text), room) in row.into_iter().zip(widths) {
                let text = line(&text, room);
                if !text.is_empty() {
                    self.put(DIM, &" ".repeat(std::mem::take(&mut padding)))?.put(style, &text)?;
                }
                padding += room - width(&text) + GAP;
            }
            self.line(DIM, "")?;
        }
        Ok(())
    }
}
