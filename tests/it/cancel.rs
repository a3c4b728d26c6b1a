//! Cancellation.

use tera_pilot::cancel::CancelToken;

#[test]
fn the_first_reason_wins() {
    let token = CancelToken::new();
    assert_eq!(token.reason(), None);
    token.cancel("first");
    token.cancel("second");
    assert_eq!(token.reason(), Some("first"));
}

#[test]
fn it_reaches_distant_descendants_whose_parents_were_dropped() {
    let root = CancelToken::new();
    let leaf = (0..100_000).fold(root.clone(), |token, _| token.child());
    root.cancel("stop");
    assert_eq!(leaf.reason(), Some("parent cancelled"));
    assert_eq!(root.child().reason(), Some("parent cancelled"));
}

#[test]
fn it_never_goes_upwards_or_sideways() {
    let root = CancelToken::new();
    let (child, sibling) = (root.child(), root.child());
    child.cancel("");
    assert!(child.is_cancelled() && !root.is_cancelled() && !sibling.is_cancelled());
}

#[tokio::test]
async fn it_ends_work_that_is_waiting() {
    let root = CancelToken::new();
    let child = root.child();
    let (outcome, ()) =
        tokio::join!(child.guard(std::future::pending::<()>()), async { root.cancel("stop") });
    assert_eq!(outcome, None);
}
