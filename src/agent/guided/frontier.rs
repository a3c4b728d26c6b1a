//! Which diff is ended next. Asked again at random, a small model mostly repeats itself. So each reply
//! is its likeliest, and a later one is made to go another way at a token where the model wavered.

use super::hunk::Hunk;
use super::oddities::Oddity;
use super::plan::{Opening, Spot, View};
use super::words::is_comment;
use crate::provider::Token;

/// A reply that the model gives this seldom is worth half of a diff's first.
const HALF_WORTH: f64 = 0.125;
/// A server that has just read a diff ends it again at less cost.
const STAYING: f64 = 1.5;
/// For a diff that has mended a failing test, whatever else it broke, and what each reply leaves of that.
const WARM: f64 = 2.5;
const COOLING: f64 = 0.8;
/// What each reply leaves of a diff's odds otherwise. Its forks are alike, so each miss tells on the rest.
const TIRING: f64 = 0.92;
/// What is left of the chance with each reply, where the server does not tell of its tokens.
const REDRAWN: f64 = 0.4;
const LEAST_CHANCE: f64 = 0.002;
/// Of a reply. A model often goes on after the fix, with what it has read.
const FORKED_LINES: usize = 3;

/// The start of a reply, and the model's chance of writing that.
type Fork = (f64, String);

struct Way {
    opening: Opening,
    /// The likeliest last.
    forks: Vec<Fork>,
    warmth: f64,
}

#[derive(Default)]
pub struct Frontier {
    ways: Vec<Way>,
    /// What the server has been shown. It only grows, so that the server reads it once.
    views: Vec<View>,
    /// The way that was taken last.
    last: Option<(usize, Fork)>,
}

pub struct Next {
    pub spot: Spot,
    pub hunk: Hunk,
    /// The same request has been made before, so its reply must be drawn at random.
    pub is_drawn: bool,
    pub oddity: Option<Oddity>,
}

/// Without what does not change the meaning of code.
fn gist(token: &str) -> String {
    token.replace('"', "'").replace([' ', '\t', ';'], "")
}

/// Those that leave `reply` at one of its tokens. `start` is what the engine wrote of its first line.
fn forks(start: &str, (mut chance, mut text): Fork, reply: &str, tokens: &[Token]) -> Vec<Fork> {
    let (mut all, mut rest) = (Vec::new(), reply);
    for Token { text: own, probability, rivals } in tokens {
        let lines = format!("{start}{text}");
        let line = lines.rsplit_once('\n').map_or(Some(&*lines), |(_, it)| it.strip_prefix('+'));
        if text.matches('\n').count() == FORKED_LINES {
            break;
        }
        if let Some(line) = line.filter(|it| !is_comment(it) && !gist(own).is_empty()) {
            let mut known = vec![gist(own)];
            for (rival, probability) in rivals {
                let is_code = !rival.trim().is_empty()
                    && !rival.contains(['\u{fffd}', '#'])
                    && !rival.contains("//")
                    && !is_comment(&format!("{line}{rival}"));
                if is_code && chance * probability >= LEAST_CHANCE && !known.contains(&gist(rival))
                {
                    known.push(gist(rival));
                    all.push((chance * probability, format!("{text}{rival}")));
                }
            }
            let alike = rivals.iter().filter(|(it, _)| gist(it) == known[0]);
            chance *= alike.map(|(_, it)| it).sum::<f64>().clamp(*probability, 1.0);
        }
        let Some(after) = rest.strip_prefix(own).filter(|_| !own.is_empty()) else { break };
        (text, rest) = (text + own, after);
    }
    all
}

impl Frontier {
    pub fn new(openings: Vec<Opening>) -> Self {
        let way = |opening| Way { opening, forks: vec![(1.0, String::new())], warmth: 1.0 };
        Self { ways: openings.into_iter().map(way).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.ways.iter().all(|it| it.forks.is_empty())
    }

    pub fn take(&mut self) -> Option<Next> {
        let last = self.last.take().map(|(at, _)| at);
        let worth = |(at, way): (usize, &Way)| {
            let own = (way.forks.last()?.0 / HALF_WORTH).sqrt().min(2.0);
            let staying = if last == Some(at) { STAYING } else { 1.0 };
            Some((way.opening.odds * own * staying * way.warmth, at))
        };
        let all = self.ways.iter().enumerate().filter_map(worth);
        let (_, at) = all.min_by(|a, b| b.0.total_cmp(&a.0))?;
        let Way { opening: Opening { spot, hunk, oddity, .. }, forks, warmth } = &mut self.ways[at];
        let fork = forks.pop()?;
        if spot.views.len() > self.views.len() {
            self.views.clone_from(&spot.views);
        }
        let next = Next {
            spot: Spot { views: self.views.clone(), ..spot.clone() },
            hunk: Hunk { start: format!("{}{}", hunk.start, fork.1), ..hunk.clone() },
            is_drawn: spot.is_repeat && fork.1.is_empty(),
            oddity: oddity.clone(),
        };
        *warmth *= if *warmth > 1.0 { COOLING } else { TIRING };
        (spot.is_repeat, self.last) = (true, Some((at, fork)));
        Some(next)
    }

    /// Of the diff that was taken last.
    pub fn hear(&mut self, reply: &str, tokens: &[Token]) {
        let Some((at, fork)) = self.last.clone() else { return };
        let way = &mut self.ways[at];
        if tokens.is_empty() && fork.1.is_empty() {
            way.forks.push((fork.0 * REDRAWN, String::new()));
        } else {
            way.forks.extend(forks(&way.opening.hunk.start, fork, reply, tokens));
        }
        way.forks.sort_by(|a, b| a.0.total_cmp(&b.0));
    }

    /// The diff that was taken last has mended a failing test.
    pub fn warm(&mut self) {
        if let Some((at, _)) = self.last {
            self.ways[at].warmth = WARM;
        }
    }
}
