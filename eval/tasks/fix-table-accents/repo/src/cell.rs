/// Pads or cuts `text` to exactly `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    if text.len() > width {
        format!("{}~", &text[..width - 1])
    } else {
        format!("{text}{}", " ".repeat(width - text.len()))
    }
}
