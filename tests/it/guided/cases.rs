//! A branch that is missing is found by the texts that the tests bring to a choice.

use super::slips::{SOURCE, shop};
use super::tracing::TEST;
use super::*;

const RENDER: &str = "def render(node):\n    if node['kind'] == 'text':\n        return node['value']\n    \
    elif node['kind'] in ('bold', 'strong'):\n        return '*' + render(node['child']) + '*'§\n    \
    else:\n        raise ValueError('unknown')\n";
const TEXT: &str = "{'kind': 'text', 'value': 'a'}";
const ITALIC: &str = "if node['kind'] == 'italic':\n    return '_' + render(node['child']) + '_'";
const QUOTE: &str = "if node['kind'] == 'quote':\n    return '>' + render(node['child'])";

fn renderer(node: &str, expected: &str) -> World {
    let sound = format!("assertEqual(render({TEXT}), 'a')");
    shop(&RENDER.replace('§', ""), &[&sound, &format!("assertEqual(render({node}), '{expected}')")])
}

fn chained(branch: &str) -> String {
    format!("\n    el{}", branch.replace('\n', "\n    "))
}

#[test]
fn a_missing_branch_is_asked_for_after_its_neighbours_and_joins_their_chain() {
    let world =
        renderer(&format!("{{'kind': 'italic', 'key': 'hunter22', 'child': {TEXT}}}"), "_a_");
    let model = Model::script([code(&format!("el{ITALIC}\nelse:\n    return None"))]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), RENDER.replace('§', &chained(ITALIC)));
    let request = &model.requests()[0];
    assert_has(request.texts("assistant").concat(), "if node['kind'] == 'text':\n    return");
    assert_eq!(
        request.texts("user").last().unwrap(),
        "Write the branch for `node['kind'] == 'italic'`. There `node` is dict(kind='italic', key='...', child=dict(...))."
    );
}

#[test]
fn a_test_that_needs_two_branches_gets_both_or_neither() {
    let node = format!("{{'kind': 'quote', 'child': {{'kind': 'italic', 'child': {TEXT}}}}}");
    let world = renderer(&node, ">_a_");
    let model =
        Model::script([code(QUOTE), code(&ITALIC.replace('_', "/")), code(QUOTE), code(ITALIC)]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), RENDER.replace('§', &(chained(QUOTE) + &chained(ITALIC))));
}

#[test]
fn a_branch_that_the_tests_do_not_need_is_dropped() {
    let source = "def sign(kind):\n    if kind in ('add', 'plus'):\n        return '+'\n    if kind == 'sub':\n        return '-'§\n    return ''\n";
    let world = shop(
        &source.replace('§', ""),
        &["assertEqual([sign('mul'), sign('nop')], ['*', ''])", "assertIsNotNone(sign('mul'))"],
    );
    let model = Model::script([
        code("if kind == 'nop':\n    return ''"),
        code("if kind == 'mul':\n    return '*'"),
    ]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(
        world.read(SOURCE),
        source.replace('§', "\n    if kind == 'mul':\n        return '*'")
    );
}

#[test]
fn a_javascript_branch_is_written_as_its_neighbours_are() {
    let tests = "const { equal } = require('assert'), { test } = require('node:test'), f = require('./lib/f');\n\
        test('adds', () => equal(f('+', 2, 3), 5));\ntest('multiplies', () => equal(f('*', 2, 3), 6));\n";
    let block = "if (op === '*') {\n  return a * b;\n}";
    for (body, reply, added) in [
        (
            "if (op === '+') {\n    return a + b;\n  } else if (op === '-') {\n    return a - b;\n  }§ else return NaN;",
            block,
            " else if (op === '*') {\n    return a * b;\n  }",
        ),
        (
            "if (op === '+') return a + b;\n  else if (op === '-') return a - b; // minus§\n  else return NaN;",
            "function f() {\n  if (op === '+') return 0;\n  else if (op === '*') return a * b;\n}",
            "\n  else if (op === '*') return a * b;",
        ),
        (
            "switch (op) {§\n    case 0:\n    case '+':\n      return a + b;\n    case '-':\n      return a - b;\n  }",
            "case '*':\ncase '-':\n  return a * b;",
            "\n    case '*':\n      return a * b;",
        ),
    ] {
        let (world, source) =
            (World::new(), format!("module.exports = function (op, a, b) {{\n  {body}\n}};\n"));
        world.write("lib/f.js", source.replace('§', ""));
        (0..4).for_each(|n| world.write(format!("lib/more_{n}.js"), ""));
        world.write("f.test.js", tests);
        guided(&world, &Model::script([code(reply)]), "Mend it.", "node f.test.js", &[]).exits(0);
        assert_eq!(world.read("lib/f.js"), source.replace('§', added));
    }
}

#[test]
fn a_text_joins_the_one_branch_that_suits_it_without_the_model() {
    let source = "def port(kind, on):\n    if kind == 'ftp':\n        return 21\n    if §:\n        return 80\n    return 0\n";
    for (old, new) in [
        ("kind == 'http'", "kind == 'http' or kind == 'ws'"),
        ("on and kind == 'http'", "on and (kind == 'http' or kind == 'ws')"),
        (
            "(kind == 'http'  # plain\n and on)",
            "((kind == 'http' or kind == 'ws')  # plain\n and on)",
        ),
        ("kind in ('http', 'dav')", "kind in ('http', 'dav', 'ws')"),
    ] {
        let tests = ["assertEqual(port('ftp', 1), 21)", "assertEqual(port('ws', 1), 80)"];
        let (world, model) = (shop(&source.replace('§', old), &tests), Model::script([]));
        guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
        assert_eq!((world.read(SOURCE), model.requests().len()), (source.replace('§', new), 0));
    }
    // This test would take either branch.
    let world = shop(&source.replace('§', "kind == 'http'"), &["assertTrue(port('ws', 1))"]);
    let model = Model::script([code("if kind == 'ws':\n    return 8080")]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_has(world.read(SOURCE), "8080");
}

#[test]
fn a_text_joins_the_labels_of_a_switch() {
    let source = "module.exports = function (k) {\n  switch (k) {\n    case 'a':\n      return 1\n    case 'b':\n    case 'c':§\n      return 20\n  }\n}\n";
    let world = World::new();
    world.write("lib/f.js", source.replace('§', ""));
    (0..4).for_each(|n| world.write(format!("lib/more_{n}.js"), ""));
    world.write("f.test.js", "require('assert').equal(require('./lib/f')('d'), 20);\n");
    guided(&world, &Model::script([]), "Mend it.", "node f.test.js", &[]).exits(0);
    assert_eq!(world.read("lib/f.js"), source.replace('§', "\n    case 'd':"));
}

#[test]
fn no_branch_is_asked_for_where_many_texts_have_none() {
    let source = "def depth(text):\n    n = 0\n    for c in text:\n        if c == '(':\n            n += 1\n        \
        elif c == ')':\n            n -= 2\n    return n\n";
    let world = shop(source, &["assertEqual(depth('(ab'), 1)", "assertEqual(depth('(z)'), 0)"]);
    let model = Model::answering(|_| code("n -= 1"));
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_has(asked(&model.requests()[0]), "This line is wrong:");
}

#[test]
fn a_branch_keeps_the_lines_of_its_texts() {
    let world = renderer("{'kind': 'rule'}", r"-\n-");
    let model = Model::script([code("if node['kind'] == 'rule':\n    return '''-\n-'''")]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_has(world.read(SOURCE), "'rule':\n        return '''-\n-'''\n    else:");
}

#[test]
fn a_branch_that_would_take_the_else_of_its_chain_is_not_kept() {
    let source = "module.exports = function (k, on) {\n  if (k === 'a') return 1\n  else if (k === 'b') return 2§\n  else return 9\n}\n";
    let world = World::new();
    world.write("lib/f.js", source.replace('§', ""));
    (0..4).for_each(|n| world.write(format!("lib/more_{n}.js"), ""));
    world.write("f.test.js", "require('assert').equal(require('./lib/f')('c', true), 30);\n");
    let model = Model::script([
        code("if (k === 'c')\n  if (on) return 30"),
        code("if (k === 'c') return 30"),
    ]);
    guided(&world, &model, "Mend it.", "node f.test.js", &[]).exits(0);
    assert_eq!(world.read("lib/f.js"), source.replace('§', "\n  else if (k === 'c') return 30"));
}
