//! The editor's open files, through `fs/read_text_file` and `fs/write_text_file`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use agent_client_protocol::JsonRpcRequest;
use agent_client_protocol::v1::schema::{
    FileSystemCapabilities, ReadTextFileRequest, SessionId, WriteTextFileRequest,
};
use tokio::runtime::Handle;

use super::Connection;
use crate::workspace::Editor;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Buffers {
    pub connection: Connection,
    pub abilities: FileSystemCapabilities,
    /// The project's folder with links resolved, and as the editor knows it.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// Known once the session is open.
    pub session: OnceLock<SessionId>,
    pub runtime: Handle,
}

impl Buffers {
    fn ask<R: JsonRpcRequest>(
        &self,
        path: &Path,
        request: impl FnOnce(SessionId, PathBuf) -> R,
    ) -> io::Result<R::Response> {
        let session = self.session.get().ok_or(io::ErrorKind::NotConnected)?.clone();
        let path = self.folder.join(path.strip_prefix(&self.root).map_err(io::Error::other)?);
        let response = self.connection.send_request(request(session, path)).block_task();
        let waiting = async { tokio::time::timeout(PATIENCE, response).await };
        tokio::task::block_in_place(|| self.runtime.block_on(waiting))?.map_err(io::Error::other)
    }
}

impl Editor for Buffers {
    fn text(&self, path: &Path) -> Option<String> {
        self.ask(path, ReadTextFileRequest::new).ok().map(|response| response.content)
    }

    fn set_text(&self, path: &Path, text: &str) -> io::Result<()> {
        if !self.abilities.write_text_file {
            return Err(io::Error::other("it takes no text from an agent"));
        }
        self.ask(path, |session, path| WriteTextFileRequest::new(session, path, text)).map(drop)
    }
}
