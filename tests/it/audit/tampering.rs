//! What is tampering with an export, and what is not.

use tera_pilot::audit::{Defect, Place};

use super::*;

#[test]
fn reformatting_is_not_tampering() {
    let trail = Trail::new();
    trail.session("a", 2);
    trail.session("b", 1);
    let text = trail.export(&["--all"]);
    let original = trail.save("original.json", &text);
    let through = |tool: &str| trail.world.sh(&format!("{tool} < {original}")).into_bytes();
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let mut seal_first = trail.export_json(&["--all"]);
    let records = seal_first.as_object_mut().unwrap().shift_remove("records").unwrap();
    seal_first["records"] = records;
    let forms = [
        text.clone().into_bytes(),
        through("python3 -m json.tool"),
        through("python3 -m json.tool --sort-keys --tab --no-ensure-ascii"),
        through("python3 -m json.tool --compact"),
        through("node -p 'JSON.stringify(JSON.parse(fs.readFileSync(0)), null, 8)'"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        text.replace('/', "\\/").replace("\"kind\"", "\"\\u006Bind\"").into_bytes(),
        text.replace("\"seq\":", &format!("\"seq\"{}:", " ".repeat(100_000))).into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        seal_first.to_string().into_bytes(),
    ];
    let save = |(n, form)| trail.save(&format!("{n}.json"), form);
    let files: Vec<_> = forms.iter().enumerate().map(save).collect();
    for file in &files {
        assert_has(trail.audit(&["verify", file]).exits(0).stdout, "6 records of 2 sessions");
    }
    assert_eq!(trail.node_verdicts(&files), vec![true; files.len()]);
}

#[test]
fn the_first_bad_record_is_named() {
    let trail = Trail::new();
    let list = |flags: &[&str]| trail.export_json(flags)["records"].as_array().unwrap().clone();
    for id in ["a", "b", "c"] {
        trail.session(id, 2);
    }
    let (document, only_a) =
        (trail.export_json(&["--all"]), trail.export_json(&["--session", "a"]));
    trail.session("other", 2);
    trail.log("c").append(intent(9, "later")).unwrap();
    let (other, later) = (list(&["--session", "other"]), list(&["--session", "c"]));
    let elsewhere = Log::open(&trail.data, &trail.world.home, "a").unwrap();
    elsewhere.append(intent(0, "true")).unwrap();
    let elsewhere = list(&["--project", trail.world.home.to_str().unwrap()]);

    type Edit<'a> = &'a dyn Fn(&mut Vec<Value>);
    let cases: [(Edit, u64, Defect); 18] = [
        (&|r| r[5]["record"]["data"]["status"] = json!("error"), 5, Defect::Signature),
        (&|r| r[2]["record"]["data"]["arguments"]["command"] = json!("ls"), 2, Defect::Signature),
        (&|r| r[3]["record"]["data"]["added"] = json!(null), 3, Defect::Signature),
        (&|r| r[1]["signature"] = r[0]["signature"].clone(), 1, Defect::Signature),
        (&|r| r[1]["record"]["version"] = json!(3), 1, Defect::NewerVersion(3)),
        (&|r| _ = r.remove(0), 0, Defect::Link),
        (&|r| _ = r.remove(6), 6, Defect::Link),
        (&|r| r.swap(1, 2), 1, Defect::Link),
        (&|r| r.insert(2, r[1].clone()), 2, Defect::Link),
        (&|r| r.truncate(10), 10, Defect::Missing),
        (&|r| r.clear(), 0, Defect::Missing),
        // The tail of a session in the middle, and a whole session.
        (&|r| _ = r.remove(3), 3, Defect::Missing),
        (&|r| _ = r.drain(4..8), 4, Defect::Missing),
        // Records that the same key did sign.
        (&|r| r[1] = other[1].clone(), 1, Defect::Link),
        (&|r| r[0] = other[0].clone(), 0, Defect::Foreign),
        (&|r| _ = r.splice(4..8, other.clone()), 4, Defect::Foreign),
        (&|r| r.push(later[4].clone()), 12, Defect::NotSealed),
        (&|r| r.insert(4, elsewhere[0].clone()), 4, Defect::Foreign),
    ];
    let mut files = Vec::new();
    for (number, (edit, position, defect)) in cases.into_iter().enumerate() {
        let mut edited = document.clone();
        edit(edited["records"].as_array_mut().unwrap());
        files.push(trail.save(&format!("{number}.json"), edited.to_string()));
        let fault = Fault { place: Place::Record(position), defect };
        assert_eq!(trail.check(&files[number]).unwrap_err(), fault, "case {number}");
    }
    assert_has(trail.audit(&["verify", &files[0]]).exits(1).stderr, "record 5: its signature");

    let mut resealed = document.clone();
    resealed["seal"] = only_a["seal"].clone();
    files.push(trail.save("resealed.json", resealed.to_string()));
    assert_eq!(trail.check(files.last().unwrap()).unwrap_err().place, Place::Record(4));
    assert_eq!(trail.node_verdicts(&files), vec![false; files.len()]);
}

#[test]
fn text_that_a_lenient_parser_would_forgive_does_not_verify() {
    let trail = Trail::new();
    let log = trail.session("s", 1);
    let text = trail.export(&[]);
    let with = |from: &str, to: &str| text.replacen(from, to, 1);
    let signature = trail.export_json(&[])["records"][0]["signature"].as_str().unwrap().to_owned();
    let unsealed = &text[..text.find(",\n\"seal\"").unwrap()];
    let cases = [
        (with("\"status\":", "\"status\":\"error\",\"status\":"), "record 1: it is malformed (dup"),
        (with("\"status\":", "\"st\\u0061tus\":\"ok\",\"status\":"), "duplicate field"),
        (with("{\"record\":", "{\"record\":{},\"record\":"), "record 0: it is malformed (dup"),
        (with("{\"record\":", "{\"note\":\"x\",\"record\":"), "unknown field"),
        (with("{\"format\"", "{\"note\":\"x\",\"format\""), "unknown field"),
        (with("{\"format\"", "{\"records\":[],\"format\""), "duplicate field"),
        (with("\"format\":\"tera-pilot-audit/2\",", ""), "missing field"),
        (with("audit/2", "audit/3"), "upgrade Tera Pilot"),
        (with("audit/2", "audit/02"), "unknown format"),
        (with("\"duration_ms\":12", "\"duration_ms\":12.0000000000000000001"), "record 1"),
        (with("\"duration_ms\":12", "\"duration_ms\":1 2"), "record 1"),
        (with("\"seq\":0", "\"seq\":-0"), "record 0"),
        (with("  two", " two"), "record 0: its signature"),
        (with("é", "e\u{301}"), "record 0: its signature"),
        (with(&signature, &signature.to_uppercase()), "lower-case hex"),
        (with("\"scope\":\"session\"", "\"scope\":\"all\""), "the seal: its signature"),
        (with("\n],", ",\n],"), "record 2"),
        (format!("{unsealed}}}"), "record 2: the seal that should follow is missing"),
        (text[..text.find("\"seq\":1").unwrap()].into(), "record 1: the file ends before it does"),
        (unsealed.into(), "record 2: the seal that should follow is missing"),
        (format!("{text}{text}"), "something follows its end"),
        (with("{\"record\":", &format!("{{\"record\":{}", "[".repeat(3 << 20))), "exceeds"),
        (fs::read_to_string(log.path()).unwrap(), "it is a copy of a log"),
        (trail.export(&["--unsigned"]), "not signed"),
        (String::new(), "no records"),
        ("hello".into(), "not a JSON export"),
    ];
    let mut files = Vec::new();
    for (number, (text, message)) in cases.iter().enumerate() {
        files.push(trail.save(&format!("{number}.jsonl"), text));
        assert_has(trail.audit(&["verify", &files[number]]).exits(1).stderr, message);
    }
    assert_eq!(trail.node_verdicts(&files), vec![false; files.len()]);
}

#[test]
fn the_earliest_of_several_faults_is_named_across_batches() {
    let trail = Trail::new();
    let log = trail.log("s");
    let entry = Entry::Compaction { tokens_before: 2, tokens_after: 1 };
    (0..4300).for_each(|_| log.append(entry.clone()).unwrap());
    let text = trail.export(&[]);
    for bad in [&[63, 64, 4000][..], &[4095, 4096], &[4096, 4299]] {
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        bad.iter().for_each(|at| lines[at + 2] = lines[at + 2].replace("compaction", "x"));
        let file = trail.save("bad.json", lines[..lines.len() - 2].join("\n"));
        assert_eq!(trail.check(file).unwrap_err().place, Place::Record(bad[0] as u64));
    }
}
