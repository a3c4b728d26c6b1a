use tickets::{needs_attention, parse, print, reply, Status};

#[test]
fn each_word_has_its_variant() {
    for (word, status, printed) in [
        ("open", Status::Open, "open: x"),
        ("waiting", Status::Waiting, "waiting: x"),
        ("closed", Status::Closed, "closed: x"),
        ("done", Status::Closed, "closed: x"),
    ] {
        let ticket = parse(&format!("{word}: x")).unwrap();
        assert_eq!((ticket.status, print(&ticket).as_str()), (status, printed));
        assert_eq!(needs_attention(&[ticket]), usize::from(word == "open"));
    }
    assert!(parse("Open: x").is_none());
}

#[test]
fn a_closed_ticket_stays_closed() {
    let mut ticket = parse("closed: x").unwrap();
    reply(&mut ticket);
    assert_eq!(ticket.status, Status::Closed);
}

#[test]
fn the_words_are_in_one_file() {
    assert!(include_str!("../src/status.rs").contains("enum Status"));
    for source in [include_str!("../src/lib.rs"), include_str!("../src/line.rs"), include_str!("../src/workflow.rs")] {
        for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
            for word in ["open", "waiting", "closed", "done"] {
                assert!(!line.contains(&format!("\"{word}\"")), "{line}");
            }
        }
    }
}
