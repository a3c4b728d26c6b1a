//! Tables of routes as an OpenAPI 3.1 document.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Failure;
use super::reply::EVENT_STREAM;
use super::table::{Operation, has_body};

pub struct Description {
    generator: SchemaGenerator,
    paths: Value,
}

impl Description {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { generator: settings.into_generator(), paths: json!({}) }
    }

    /// `server` becomes the tag of each operation. One that both serve gets both tags.
    pub fn add<'a>(&mut self, server: &str, operations: impl Iterator<Item = &'a Operation>) {
        for operation in operations {
            let described = self.describe(operation);
            let entry = &mut self.paths[operation.path][operation.method.as_str().to_lowercase()];
            if entry.is_null() {
                *entry = described;
            }
            entry["tags"].as_array_mut().into_iter().for_each(|tags| tags.push(server.into()));
        }
    }

    fn describe(&mut self, operation: &Operation) -> Value {
        let Operation { method, path, summary, status, media_type, .. } = operation;
        let input = (operation.input)(&mut self.generator).to_value();
        let content = |kind: &str, schema: Value| json!({ kind: { "schema": schema } });
        let output = content(media_type, (operation.output)(&mut self.generator).to_value());
        let failure = self.generator.subschema_for::<Failure>().to_value();
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<Value> = in_path
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
            .collect();
        let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let id = words.fold(method.as_str().to_lowercase(), |id, word| id + "_" + word);
        let is_stream = *media_type == EVENT_STREAM;
        let mut described = json!({
            "tags": [],
            "operationId": id,
            "summary": summary,
            "responses": {
                status.as_str(): {
                    "description": if is_stream { "Server-sent events. The schema is that of each event's data." } else { "Done." },
                    "content": output,
                },
                "401": { "description": "The token is missing or wrong." },
                "default": { "description": "Not done.", "content": content("application/json", failure) },
            },
        });
        if has_body(method) {
            described["requestBody"] = json!({ "content": content("application/json", input) });
        } else {
            let in_query = input["properties"].as_object().into_iter().flatten();
            parameters
                .extend(in_query.map(
                    |(name, schema)| json!({ "name": name, "in": "query", "schema": schema }),
                ));
        }
        described["parameters"] = parameters.into();
        described
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Tera Pilot", "version": crate::VERSION },
            "tags": [
                { "name": "web", "description": "Served by `tera-pilot web`, by default on port 18732." },
                { "name": "daemon", "description": "Served by `tera-pilot daemon`, by default on port 8765." },
            ],
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.generator.take_definitions(true),
            },
        })
    }
}
