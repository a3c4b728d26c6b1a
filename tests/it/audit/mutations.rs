//! Random mutations of an export: it verifies if and only if it still means the same.

use fastrand::Rng;

use super::*;

const SEED: u64 = 0x7e7a_a0d1;
const CASES: usize = 1200;

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(i, item)| pointers(item, format!("{at}/{i}"), all));
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| pointers(field, format!("{at}/{name}"), all));
        }
        _ => {}
    }
    all.push(at);
}

fn any_pointer(value: &Value, rng: &mut Rng) -> String {
    let mut all = Vec::new();
    pointers(value, String::new(), &mut all);
    rng.choice(all).unwrap()
}

/// `donor` is another export by the same key.
fn mutate_tree(document: &mut Value, donor: &Value, rng: &mut Rng) {
    let at = match rng.u8(..6) {
        0 => "/records".into(),
        1 => format!("/records/{}", rng.usize(..8)),
        _ => any_pointer(document, rng),
    };
    let graft = donor.pointer(&at).or_else(|| donor.pointer(&any_pointer(donor, rng))).cloned();
    let Some(target) = document.pointer_mut(&at) else { return };
    match (target, rng.u8(..5)) {
        (target, 0) => *target = graft.unwrap(),
        (Value::Array(items), choice) if !items.is_empty() => {
            let (a, b) = (rng.usize(..items.len()), rng.usize(..items.len()));
            match choice {
                1 => items.swap(a, b),
                2 => items.insert(a, items[b].clone()),
                3 => items.truncate(a),
                _ => drop(items.drain(a.min(b)..=a.max(b))),
            }
        }
        (Value::Object(fields), 1) => drop(fields.insert("added".into(), Value::Null)),
        (Value::Object(fields), choice) => {
            let mut list: Vec<_> = std::mem::take(fields).into_iter().collect();
            rng.shuffle(&mut list);
            fields.extend(list.into_iter().skip(usize::from(choice == 2)));
        }
        (Value::String(text), 1) => *text = text.to_uppercase(),
        (Value::String(text), 2) => drop(text.pop()),
        (Value::Number(number), 1) => *number = (number.as_i64().unwrap_or(0) + 1).into(),
        (target, 3) => *target = target.to_string().into(),
        (target, _) => *target = json!([target]),
    }
}

fn mutate_text(text: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..text.len());
    let end = (at + rng.usize(1..40)).min(text.len());
    match rng.u8(..7) {
        0 => text[at] ^= 1 << rng.u8(..8),
        1 => drop(text.remove(at)),
        2 => text.truncate(at + 1),
        3 => drop(text.splice(at..at, text[at..end].to_vec())),
        4 => text.insert(at, *rng.choice(b"{}[],:\"\\0-.e\x0c").unwrap()),
        _ => text.insert(at, *rng.choice(b" \t\r\n").unwrap()),
    }
}

/// Python is the judge of meaning, since it tells 1 from 1.0 and can see duplicate keys.
const SAME_MEANING: &str = "
import json, sys
def meaning(path):
    try:
        text = open(path, encoding='utf-8', newline='').read()
        pairs = lambda fields: ('object', sorted(fields, key=lambda field: field[0]))
        return repr(json.loads(text, object_pairs_hook=pairs, parse_int=lambda n: ('integer', n)))
    except ValueError:
        return None
original = meaning(sys.argv[1])
print(json.dumps([meaning(path) == original for path in sys.argv[2:]]))
";

#[test]
fn a_mutated_export_verifies_only_if_its_meaning_is_unchanged_and_node_agrees() {
    let trail = Trail::new();
    trail.session("donor", 4);
    let donor = trail.export_json(&[]);
    fs::remove_dir_all(trail.world.data().join("audit")).unwrap();
    for (id, calls) in [("a", 1), ("b", 2), ("c", 1)] {
        trail.session(id, calls);
    }
    let document = trail.export_json(&["--all"]);

    let mut rng = Rng::with_seed(SEED);
    let mutant = |number| {
        let mut tree = document.clone();
        let (in_tree, in_text) = rng.choice([(1, 0), (1, 0), (0, 1), (0, 1), (2, 2)]).unwrap();
        (0..in_tree).for_each(|_| mutate_tree(&mut tree, &donor, &mut rng));
        let mut text =
            if rng.bool() { format!("{tree}") } else { format!("{tree:#}") }.into_bytes();
        (0..in_text).for_each(|_| mutate_text(&mut text, &mut rng));
        trail.save(&format!("{number}.json"), text)
    };
    let files: Vec<_> = (0..CASES).map(mutant).collect();

    let original = trail.save("original.json", document.to_string());
    let judged =
        trail.world.program("python3").args(["-c", SAME_MEANING, &original]).args(&files).finish();
    let unchanged: Vec<bool> = serde_json::from_str(&judged.exits(0).stdout).unwrap();
    let harmless = unchanged.iter().filter(|same| **same).count();
    assert!((CASES / 20..CASES / 2).contains(&harmless), "{harmless} harmless mutations");
    for ((file, same), node) in files.iter().zip(unchanged).zip(trail.node_verdicts(&files)) {
        let ours = trail.check(file);
        let text = || String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        assert_eq!((ours.is_ok(), node), (same, same), "{file}: {ours:?}\n{}", text());
    }
}
