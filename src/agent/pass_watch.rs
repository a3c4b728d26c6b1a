//! Tells the front end when the project first differs from the code on which the tests passed.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Held;
use super::events::EventSink;
use crate::cancel::CancelToken;
use crate::protocol::Event;
use crate::verify::Stamp;

/// Between two looks at the project. A large one waits longer, so that looking takes at most one
/// part in `IDLE_SHARE` of a core.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_SHARE: u32 = 100;

/// The latest pass that is not known to be stale, and its turn.
#[derive(Clone, Default)]
pub struct PassWatch(Arc<Mutex<Option<Pass>>>);

type Pass = (u32, Arc<Stamp>);

impl PassWatch {
    /// Looks until the pass is stale, a later one takes its place, or `closed` fires.
    pub fn start(
        &self,
        turn: u32,
        tested: Arc<Stamp>,
        root: PathBuf,
        events: EventSink,
        closed: CancelToken,
    ) {
        *self.0.held() = Some((turn, tested.clone()));
        let watch = self.clone();
        let is_due =
            move |watch: &Self| watch.0.held().as_ref().is_some_and(|(own, _)| *own == turn);
        let look_on = async move {
            tokio::time::sleep(LOOK_INTERVAL).await;
            while is_due(&watch) {
                let (root, tested, began) = (root.clone(), tested.clone(), Instant::now());
                let look = tokio::task::spawn_blocking(move || Stamp::of(&root, Some(&tested)));
                if let Some(now) = look.await.ok().filter(|_| is_due(&watch)) {
                    watch.compare(&now, &events);
                }
                tokio::time::sleep(LOOK_INTERVAL.max(began.elapsed() * IDLE_SHARE)).await;
            }
        };
        tokio::spawn(async move { closed.guard(look_on).await });
    }

    /// Each run of the tests calls this too, so that no news of an old pass follows a newer one.
    pub fn compare(&self, now: &Stamp, events: &EventSink) {
        let differs =
            |tested: &Stamp| tested.differences(now).iter().any(|it| !now.is_own_output(it));
        if let Some((turn, _)) = self.0.held().take_if(|(_, tested)| differs(tested)) {
            events.emit(Event::VerdictStale { turn });
        }
    }
}
