//! Stands in for the supervisor on systems that cannot stop a command's writes. No listener is ever
//! asked for there, so none of this is reached.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use super::Journaling;
use super::plan::Rules;
use crate::cancel::CancelToken;

#[derive(Default)]
pub struct Supervisor {}

pub enum Supervision {}

pub struct Territory {
    pub supervised: Vec<PathBuf>,
}

impl Territory {
    pub fn new(supervised: Vec<PathBuf>, _: &[PathBuf], _: Option<Rules>, _: u32) -> Self {
        Self { supervised }
    }
}

impl Supervisor {
    pub fn supervise(
        &self,
        _: OwnedFd,
        _: Territory,
        _: Journaling,
        _: CancelToken,
    ) -> io::Result<Supervision> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Supervision {
    pub async fn end(&mut self) -> bool {
        match *self {}
    }

    pub async fn catch_up(&self) {
        match *self {}
    }

    pub fn refusals(&self) -> Vec<String> {
        match *self {}
    }
}

pub fn try_out(_: OwnedFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
