//! The tools that read, search and change the project's files.

mod apply_diff;
mod change;
mod closest;
mod context;
mod definition;
mod document;
mod draft;
mod drafts;
mod encoding;
mod grep;
mod image;
mod indent;
mod list;
mod lookalike;
mod manage;
mod marks;
mod matcher;
mod notebook;
mod outline;
mod page;
mod patch;
mod read;
mod redaction;
mod redefine;
mod replace;
mod revert;
mod selection;
mod shortcuts;
mod symbol;
mod target;
mod unsaved;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub(super) use self::apply_diff::apply_diff;
pub(super) use self::draft::drafted;
pub(super) use self::grep::grep;
pub use self::image::{ImageError, MAX_IMAGE_BYTES, image};
pub(super) use self::list::{glob, list_files};
pub(super) use self::manage::{delete_file, rename_file};
pub(super) use self::outline::outline;
pub(super) use self::read::read_file;
pub use self::redaction::check_command;
pub(super) use self::redefine::replace_definition;
pub(super) use self::replace::str_replace;
pub use self::revert::{Reversal, revert};
pub use self::symbol::FindSymbol;
pub use self::unsaved::save_unsaved;
pub(super) use self::write::write_file;
use crate::protocol::{Effect, ToolSpec};
use crate::tools::{Action, CallContext, Failure, Output, Tool, ToolError};
use crate::workspace::{self, Workspace};

/// The largest file that is held in memory, to be edited or to have its hash recorded.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// An `Action` whose work blocks.
trait FileAction: Send + Sync + 'static {
    fn summary(&self) -> String;

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError>;

    fn preview(&self, _workspace: &Workspace) -> Result<Option<String>, ToolError> {
        Ok(None)
    }

    fn run(&self, call: &CallContext) -> Result<Output, ToolError>;
}

struct Blocking<T>(Arc<T>);

#[async_trait]
impl<T: FileAction> Action for Blocking<T> {
    fn summary(&self) -> String {
        self.0.summary()
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        self.0.effects(workspace)
    }

    fn preview(&self, workspace: &Workspace) -> Result<Option<String>, ToolError> {
        self.0.preview(workspace)
    }

    async fn run(&self, call: &CallContext) -> Result<Output, ToolError> {
        let action = self.0.clone();
        in_background(call, move |call| action.run(call)).await
    }
}

async fn in_background<T: Send + 'static>(
    call: &CallContext,
    work: impl FnOnce(&CallContext) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let call = call.clone();
    tokio::task::spawn_blocking(move || unless_cancelled(&call).and_then(|()| work(&call)))
        .await
        .map_err(|error| Failure::Io.with(format!("The tool broke down: {error}")))?
}

fn unless_cancelled(call: &CallContext) -> Result<(), ToolError> {
    if call.cancel.is_cancelled() { Err(Failure::Cancelled.with("Cancelled.")) } else { Ok(()) }
}

/// Only `Text` is required.
enum Parameter {
    Text(&'static str),
    OptionalText(&'static str),
    Number(&'static str),
    Flag(&'static str),
}

struct FileTool {
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    parse: fn(Value) -> serde_json::Result<Box<dyn Action>>,
}

fn tool<T: FileAction + DeserializeOwned>(
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
) -> Arc<dyn Tool> {
    Arc::new(FileTool {
        name,
        description,
        parameters,
        parse: |arguments| Ok(Box::new(Blocking(Arc::new(T::deserialize(arguments)?)))),
    })
}

impl Tool for FileTool {
    fn spec(&self) -> ToolSpec {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for parameter in self.parameters {
            let (name, kind) = match *parameter {
                Parameter::Text(name) => {
                    required.push(name);
                    (name, "string")
                }
                Parameter::OptionalText(name) => (name, "string"),
                Parameter::Number(name) => (name, "integer"),
                Parameter::Flag(name) => (name, "boolean"),
            };
            properties.insert(name.into(), json!({ "type": kind }));
        }
        ToolSpec {
            name: self.name.into(),
            description: self.description.into(),
            parameters: json!({ "type": "object", "properties": properties, "required": required }),
        }
    }

    fn parse(&self, arguments: Value) -> Result<Box<dyn Action>, serde_json::Error> {
        (self.parse)(arguments)
    }
}

impl From<workspace::Error> for ToolError {
    fn from(error: workspace::Error) -> Self {
        use workspace::Error::*;
        let failure = match error {
            Outside { .. } | Closed(_) | Secret(_) => Failure::OutsideProject,
            Redirected(_) => Failure::Refused,
            NotFound { .. } => Failure::NotFound,
            BadPath(_) | Folder(_) | NotFolder(_) | Special(_) | Exists(_) | TooLarge { .. } => {
                Failure::BadArguments
            }
            Io { .. } => Failure::Io,
        };
        failure.with(error.to_string())
    }
}
