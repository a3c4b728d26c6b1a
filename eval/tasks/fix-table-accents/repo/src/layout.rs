pub fn column_widths(rows: &[Vec<&str>], max_width: usize) -> Vec<usize> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, text) in widths.iter_mut().zip(row) {
            *width = text.len().min(max_width).max(*width);
        }
    }
    widths
}
