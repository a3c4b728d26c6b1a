//! What the fuzz targets share.

use std::sync::LazyLock;

use tera_pilot::protocol::ToolSpec;

/// The real file and git tools.
pub static TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let mut tools = tera_pilot::tools::files::all();
    tools.extend(tera_pilot::tools::git::all());
    let shell = ToolSpec {
        name: "execute_command".into(),
        description: String::new(),
        parameters: serde_json::json!({
            "type": "object",
            "properties": { "command": { "type": "string" }, "timeout": { "type": "number" } },
            "required": ["command"],
        }),
    };
    tools.iter().map(|tool| tool.spec()).chain([shell]).collect()
});

/// The size of the pieces that an input is cut into. It comes from the input's length, so that a
/// recording serves as a seed as it is.
pub fn piece_size(input: &[u8]) -> usize {
    1 + input.len() % 23
}
