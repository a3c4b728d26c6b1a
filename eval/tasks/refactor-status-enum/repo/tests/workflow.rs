use tickets::{needs_attention, parse, print, reply};

#[test]
fn a_reply_hands_the_ticket_to_the_customer() {
    let mut ticket = parse("open: Printer jams").unwrap();
    reply(&mut ticket);
    assert_eq!(print(&ticket), "waiting: Printer jams");
    assert_eq!(needs_attention(&[ticket]), 0);
}
