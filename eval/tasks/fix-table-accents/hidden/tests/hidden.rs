use tables::render;

#[test]
fn a_column_is_as_wide_as_its_longest_text() {
    let rows = [vec!["pâté", "1"], vec!["é", "2"], vec!["ham", "3"]];
    assert_eq!(render(&rows, 20), "pâté | 1\né    | 2\nham  | 3\n");
}

#[test]
fn text_that_just_fits_is_not_cut() {
    assert_eq!(render(&[vec!["борщ", "окрошка"]], 4), "борщ | окр~\n");
}
