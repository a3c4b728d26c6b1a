use tables::render;

#[test]
fn plain_text_is_aligned_and_cut() {
    let rows = [vec!["tea", "2"], vec!["lemonade", "3"]];
    assert_eq!(render(&rows, 5), "tea   | 2\nlemo~ | 3\n");
}

#[test]
fn accented_text_is_cut_between_letters() {
    assert_eq!(render(&[vec!["crème brûlée", "7"]], 4), "crè~ | 7\n");
}
