//! The published JSON Schemas, which are also the ones that the runner checks with.

use jsonschema::Validator;
use serde_json::Value;

use crate::text::clip;

pub const VERSION: &str = "1.0";

pub struct Schema {
    document: Value,
    validator: Validator,
}

impl Schema {
    pub fn of_tasks() -> Self {
        Self::compile(include_str!("../../eval/task.schema.json"))
    }

    pub fn of_results() -> Self {
        Self::compile(include_str!("../../eval/result.schema.json"))
    }

    fn compile(text: &str) -> Self {
        let document: Value = serde_json::from_str(text).expect("a built-in schema is JSON");
        let options = jsonschema::options().should_validate_formats(true);
        let validator = options.build(&document).expect("a built-in schema is valid");
        Self { document, validator }
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if let Some(version) = value["schema_version"].as_str().filter(|given| *given != VERSION) {
            return Err(format!(
                "its schema_version is {:?}, and this Tera Pilot reads {VERSION}. Use a newer one",
                clip(version, 20)
            ));
        }
        // Values are masked, as they may be a model's answer or a test's output.
        self.validator.validate(value).map_err(|error| {
            let choices = error.schema_path().as_str().strip_suffix("/enum").and_then(|place| {
                self.document.pointer(place).map(|rule| rule["enum"].to_string())
            });
            let cause = match choices {
                Some(choices) => format!("expected one of {choices}"),
                None => error.masked().to_string(),
            };
            match error.instance_path().as_str().strip_prefix('/') {
                Some(place) => format!("{}: {cause}", place.replace('/', ".")),
                None => cause,
            }
        })
    }

    /// Extra keys are allowed, but a misspelt one would silently change how a task is graded.
    pub fn check_spelling(&self, value: &Value) -> Result<(), String> {
        let keys = |value: &Value| -> Vec<String> {
            value.as_object().into_iter().flat_map(|object| object.keys().cloned()).collect()
        };
        let known = keys(&self.document["properties"]);
        for key in keys(value).iter().filter(|key| !known.contains(key)) {
            let is_near = |name: &&String| {
                strsim::normalized_damerau_levenshtein(name, &key.to_lowercase()) >= 0.75
            };
            if let Some(meant) = known.iter().find(is_near) {
                return Err(format!("{key:?} is not a known key. Did you mean {meant:?}?"));
            }
        }
        Ok(())
    }
}
