//! What a front end's commands and the engine share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::approvals::Approvals;
use super::error::EngineError;
use super::interjection::InterjectionBuffer;
use super::options::Options;
use super::recorder::Recorder;
use crate::cancel::CancelToken;
use crate::protocol::{Autonomy, Command, GuardianLevel, Mode};
use crate::verify::Stamp;

pub enum Queued {
    Command(Command, CancelToken),
    Reload(Box<Options>, oneshot::Sender<Result<(), EngineError>>),
}

/// The settings that can change while a turn runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Levels {
    pub autonomy: Autonomy,
    pub mode: Mode,
    pub guardian: GuardianLevel,
}

/// What commands reach without waiting for the engine.
pub struct Controls {
    pub levels: Mutex<Levels>,
    pub interjections: InterjectionBuffer,
    pub approvals: Approvals,
    /// The files as the latest turn's tests found them.
    pub tested: Mutex<Option<Arc<Stamp>>>,
    /// By the provider and the name of a model, whether it last did better guided than with its tools.
    pub needs_guiding: Mutex<HashMap<(String, String), bool>>,
    pub closed: CancelToken,
    /// A child of `closed`. Each cancel spends it and puts a new one in its place.
    pub cancel: Mutex<CancelToken>,
    pub recorder: Arc<Recorder>,
}

impl Controls {
    pub fn new(levels: Levels, approvals: Approvals, recorder: Arc<Recorder>) -> Self {
        let closed = CancelToken::new();
        let cancel = Mutex::new(closed.child());
        Self {
            levels: Mutex::new(levels),
            interjections: InterjectionBuffer::default(),
            approvals,
            tested: Mutex::default(),
            needs_guiding: Mutex::default(),
            closed,
            cancel,
            recorder,
        }
    }
}
