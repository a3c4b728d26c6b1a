mod cell;
mod layout;

/// Renders rows as aligned text. A cell longer than `max_width` is cut and ends in `~`.
pub fn render(rows: &[Vec<&str>], max_width: usize) -> String {
    let widths = layout::column_widths(rows, max_width.max(1));
    let mut out = String::new();
    for row in rows {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(text, &width)| cell::fit(text, width)).collect();
        out.push_str(cells.join(" | ").trim_end());
        out.push('\n');
    }
    out
}
