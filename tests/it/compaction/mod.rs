//! Long sessions: the strategies, the gauge, and what a compaction keeps.

mod conversation;
mod interleaving;
mod runs;
mod strategies;
mod wires;

use std::sync::Mutex;

use async_trait::async_trait;
use tera_pilot::agent::compaction::{SampleError, Sampler};

type Answer = Box<dyn Fn(&str, usize) -> Result<String, SampleError> + Send + Sync>;

/// A sampler that keeps each prompt with its token limit.
struct Scribe {
    asked: Mutex<Vec<(String, u64)>>,
    answer: Answer,
}

impl Scribe {
    /// `answer` gets the prompt and its number, from 1.
    fn new(
        answer: impl Fn(&str, usize) -> Result<String, SampleError> + Send + Sync + 'static,
    ) -> Self {
        Self { asked: Mutex::default(), answer: Box::new(answer) }
    }

    fn numbering() -> Self {
        Self::new(|_, number| Ok(format!("<think>Hmm.</think>Notes {number}.")))
    }

    fn failing() -> Self {
        Self::new(|_, _| Err(SampleError::Failed("the server is down".into())))
    }

    fn prompts(&self) -> Vec<String> {
        self.asked.lock().unwrap().iter().map(|(prompt, _)| prompt.clone()).collect()
    }
}

#[async_trait]
impl Sampler for Scribe {
    async fn sample(&self, prompt: String, max_tokens: u64) -> Result<String, SampleError> {
        let mut asked = self.asked.lock().unwrap();
        asked.push((prompt.clone(), max_tokens));
        (self.answer)(&prompt, asked.len())
    }
}
