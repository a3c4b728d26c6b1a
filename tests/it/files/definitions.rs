//! The tools that know what a definition is.

use serde_json::{Value, json};
use tera_pilot::tools::Failure;

use super::{Project, content, path};
use crate::harness::{Launch, Model, World, assert_has, assert_lacks, call};

const CACHE: &str = "class Cache:
    # Takes it out.
    @locked
    def pop(self, key):
        found = self.get(key)
        return found

    def get(self, key):
        return None

class Other:
    def get(self):
        pass
";

fn cache() -> Project {
    let project = Project::new();
    project.write("a.py", CACHE);
    project
}

fn redefine(path: &str, symbol: &str, content: &str) -> Value {
    json!({ "path": path, "symbol": symbol, "content": content })
}

fn functions(count: usize) -> String {
    let line = |at: usize| match at % 20 {
        0 => format!("def f{}(x):\n", at / 20),
        _ => format!("    x = x + {at}\n"),
    };
    (0..count * 20).map(line).collect()
}

#[test]
fn a_file_is_outlined_on_request_and_when_it_cannot_be_shown_whole() {
    let project = cache();
    let outline = "1-9 class Cache\n 3-6 def pop(self, key)\n 8-9 def get(self, key)\n\
                   11-13 class Other\n 12-13 def get(self)";
    assert_eq!(project.ok("outline", path("a.py")), outline);
    assert_eq!(project.ok("read_file", path("a.py")), CACHE);

    project.write("long.py", functions(200));
    let page = project.ok("read_file", path("long.py"));
    assert!(page.starts_with("def f0(x):\n") && page.len() <= 20_000);
    assert!(page.ends_with("\n3981-4000 def f199(x)"), "{page}");
    assert_lacks(project.ok("read_file", json!({ "path": "long.py", "offset": 2 })), "outline");
    let short = project.ok("outline", json!({ "path": "long.py", "tokens": 100 }));
    assert!(short.len() <= 300 && short.ends_with("Find them with grep.]"), "{short}");
    project.write("a.c", "int main() {}\n");
    project.fails("outline", path("a.c"), Failure::BadArguments, "Use grep");
}

#[test]
fn one_definition_is_read_by_its_name() {
    let project = cache();
    let symbol = |name: &str| json!({ "path": "a.py", "symbol": name });
    let expected = "[Other.get, lines 12-13 of 13]\n    def get(self):\n        pass\n";
    assert_eq!(project.ok("read_file", symbol("Other.get")), expected);
    assert_eq!(project.ok("read_file", symbol("get")).matches("def get").count(), 2);
    project.fails("read_file", symbol("push"), Failure::NotFound, "3-6 def pop");
}

#[test]
fn a_definition_is_replaced_however_the_model_indents_it() {
    let expected =
        CACHE.replace("        found = self.get(key)\n        return found", "        return 1");
    for new in [
        "def pop(self, key):\n    return 1",
        "    def pop(self, key):\n        return 1\n",
        "def pop(self, key):\r\n        return 1",
        "@locked\ndef pop(self, key):\n    return 1",
        "\n# Takes it out.\n@locked\ndef pop(self, key):\n    return 1\n\n",
    ] {
        let project = Project::new();
        project.write("a.py", format!("\u{feff}{}", CACHE.replace('\n', "\r\n")));
        let report = project.ok("replace_definition", redefine("a.py", "pop", new));
        assert_has(report, "Replaced Cache.pop in a.py, now at lines 3-5.");
        assert_eq!(project.read("a.py"), format!("\u{feff}{}", expected.replace('\n', "\r\n")));
    }
    let project = cache();
    let new = "def get(self):\n    '''Two\n    lines.'''\n    return '''a\nb'''";
    project.ok("replace_definition", redefine("a.py", "Other.get", new));
    assert_has(project.read("a.py"), "'''Two\n        lines.'''\n        return '''a\nb'''\n");

    project.write("a.js", "export const o = {\n  a() { return 1; }, // kept\n  b: 2,\n};\n");
    project.ok("replace_definition", redefine("a.js", "a", "a() {\n  return 3;\n},"));
    let expected = "export const o = {\n  a() {\n    return 3;\n  }, // kept\n  b: 2,\n};\n";
    assert_eq!(project.read("a.js"), expected);
}

#[test]
fn a_replacement_that_would_lose_code_is_refused() {
    let project = cache();
    let refused = |arguments, failure, part| {
        project.fails("replace_definition", arguments, failure, part);
    };
    let mut get = redefine("a.py", "get", "def get(self): pass");
    refused(get.clone(), Failure::NoMatch, "Cache.get (line 8), Other.get (line 12)");
    for fragment in ["", "found = 1\nreturn found"] {
        refused(redefine("a.py", "Other.get", fragment), Failure::BadArguments, "no whole");
    }
    assert_eq!(project.read("a.py"), CACHE);
    get["line"] = 13.into();
    assert_has(project.ok("replace_definition", get.clone()), "Replaced Other.get");

    project.write("long.py", functions(2));
    let short = redefine("long.py", "f1", "def f1(x):\n    return x");
    refused(short.clone(), Failure::Stale, "that you have not read");
    project.ok("read_file", json!({ "path": "long.py", "symbol": "f1" }));
    project.write("long.py", functions(3));
    refused(short, Failure::Stale, "has changed since you read it");
}

#[test]
fn a_definition_fits_its_place_and_keeps_what_stands_before_it() {
    let long = "class A:\n    def f(\n        self,\n    ):\n        return 0\n";
    let short = "class A:\n    def f(self):\n        return 1\n";
    let tabbed = short.replace("    ", "\t");
    for (path, old, new, expected) in [
        ("a.py", long, "def f(self):\n    return 1", short),
        ("a.py", &tabbed.replace('1', "0"), "def f(self):\n    return 1", &tabbed),
        ("a.py", &short.replace('1', "0"), "def f(self):\n\treturn 1", short),
        ("a.ts", "export function f() {}\n", "function f(a) {}", "export function f(a) {}\n"),
        (
            "a.ts",
            "export const f = () => 0;\n",
            "const f = () => 1;",
            "export const f = () => 1;\n",
        ),
        ("a.py", "# A\n@x\ndef f(): pass\n", "# Be\ndef g(): pass", "# Be\n@x\ndef g(): pass\n"),
        ("a.rs", "#[test]\nfn f() {}\n", "fn f() { g() }", "#[test]\nfn f() { g() }\n"),
    ] {
        let project = Project::new();
        project.write(path, old);
        project.ok("replace_definition", redefine(path, "f", new));
        assert_eq!(project.read(path), expected);
    }
}

#[test]
fn a_decorator_or_an_export_is_not_lost_or_given_to_other_code() {
    for (path, old, new, part) in [
        ("a.py", "@login\ndef f(): pass\n", "def g(): pass\n\ndef f(): g()", "must start with f"),
        ("a.ts", "@A()\nexport class f {}\n", "@B()\nclass f {}", "with its export"),
        ("a.js", "export default function f() {}\n", "const f = () => 2;", "with its export"),
        ("a.rs", "#[cfg(unix)]\nfn f() {}\n", "use a::g;\nfn f() { g() }", "must start with f"),
        (
            "A.java",
            "class A {\n  @Safe void f() {}\n}\n",
            "void f() { g(); }",
            "with its decorators",
        ),
    ] {
        let project = Project::new();
        project.write(path, old);
        project.fails("replace_definition", redefine(path, "f", new), Failure::BadArguments, part);
        assert_eq!(project.read(path), old);
    }
}

#[test]
fn a_line_picks_a_method_though_a_function_has_its_name() {
    let (project, old) = (Project::new(), "def get(): pass\n\nclass A:\n    def get(self): pass\n");
    project.write("a.py", old);
    let mut get = redefine("a.py", "get", "def get(self): return 1");
    get["line"] = 2.into();
    project.fails("replace_definition", get.clone(), Failure::NoMatch, "A.get (line 4)");
    let other = json!({ "path": "a.py", "symbol": "A.get", "content": "def get(): 1", "line": 1 });
    project.fails("replace_definition", other, Failure::NoMatch, "is in get, not in A.get");
    get["line"] = 4.into();
    project.ok("replace_definition", get);
    assert_eq!(project.read("a.py"), old.replace("(self): pass", "(self): return 1"));
}

#[test]
fn each_editing_tool_reports_a_new_syntax_error_and_no_old_one() {
    let diff = "--- a/a.py\n+++ b/a.py\n@@ -9 +9 @@\n-        return None\n+        return None)\n";
    let broken = CACHE.replace("None", "None)");
    for (tool, arguments) in [
        ("str_replace", json!({ "path": "a.py", "old_str": "None", "new_str": "None)" })),
        ("write_file", content("a.py", &broken)),
        ("apply_diff", json!({ "diff": diff })),
        (
            "replace_definition",
            redefine("a.py", "Cache.get", "def get(self, key):\n    return None)"),
        ),
    ] {
        let project = cache();
        let note = "\nNew syntax error at a.py:9: invalid syntax\n        return None)";
        assert_has(project.ok(tool, arguments), note);
        assert_eq!(project.read("a.py"), broken);
        let elsewhere = json!({ "path": "a.py", "old_str": "Takes", "new_str": "Throws" });
        assert_eq!(project.ok("str_replace", elsewhere), "Edited a.py at line 2.");
    }
}

#[test]
fn grep_shows_context_and_the_enclosing_definition() {
    let project = cache();
    let grep = |pattern: &str, lines: usize| {
        project.ok("grep", json!({ "pattern": pattern, "context": lines }))
    };
    let expected = "a.py=4=def pop(self, key)\na.py:5:        found = self.get(key)\n\
                    a.py:6:        return found";
    assert_eq!(grep("found", 0), expected);
    let expected = "a.py=4=def pop(self, key)\na.py-5-        found = self.get(key)\n\
                    a.py:6:        return found\na.py-7-\n--\na.py-12-    def get(self):\n\
                    a.py:13:        pass";
    assert_eq!(grep("return f|pass", 1), expected);
}

#[test]
fn the_map_keeps_to_its_budget_and_shows_what_is_used_most() {
    let project = Project::new();
    for number in 0..60 {
        let text = format!("from z import load_config\ndef job_{number}():\n    load_config()\n");
        project.write(format!("jobs/job{number}.py"), text);
    }
    project.write("z/z.py", "def load_config(): pass\nclass Store:\n    def put(self): pass\n");
    project.write(".gitignore", "build/\n");
    project.git_init();
    for hidden in ["build/out.py", "secrets/key.py"] {
        project.write(hidden, "def load_config_hidden(): pass\n");
    }
    let map = project.ok("outline", json!({ "tokens": 150 }));
    assert!(map.len() <= 450, "{map}");
    assert_has(&map, "\njobs/ (60 files)\n");
    assert_has(&map, "\nz/z.py: load_config, Store, Store.put\n[Not listed: ");
    let whole = project.ok("outline", json!({}));
    assert_eq!(whole.matches(".py: ").count(), 61, "{whole}");
    assert_lacks(project.ok("outline", path("z")), "jobs");
}

#[test]
fn no_view_of_the_code_shows_a_secret_or_a_denied_file() {
    let world = World::new();
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".to_owned()
        + &"Qm7dXw2LpV9tRk4NzB8yHc3JfG6sAe1UoT5iWn0MxC7vKb2ZqD9rYh4LgF8jPs3E\n".repeat(3);
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----");
    let token = format!("ghp_{}", "Zx81Qm47Lp02Vb95Kd63Hs28Tn54Wc19Rf70");
    let long = "x".repeat(125);
    let text = format!("KEY = '''{pem}'''\ndef sign({long}, key='{token}'): return KEY\n");
    world.write("a.py", text);
    world.write("private/b.py", "def sign(unlisted): pass\n");
    world.config(json!({ "sandbox": { "hide": [world.project.join("private")] } }));
    let model = Model::script([
        call("grep", json!({ "pattern": "def sign", "context": 3 })),
        call("grep", json!({ "pattern": "^Qm7|def sign" })),
        call("grep", json!({ "pattern": "^Qm7|def sign", "context": 0 })),
        call("outline", path("a.py")),
        call("outline", json!({})),
        call("find_symbol", json!({ "symbol": "sign" })),
        call("read_file", json!({ "path": "a.py", "symbol": "KEY" })),
    ]);
    world.run(&model, &[]).finish().exits(0);
    for result in model.results() {
        assert!(result.contains("sign") || result.contains("KEY = "), "{result}");
        ["MIIEvQ", "Xw2LpV", "Zx81", "unlisted", "b.py"]
            .iter()
            .for_each(|part| assert_lacks(&result, part));
    }
}
