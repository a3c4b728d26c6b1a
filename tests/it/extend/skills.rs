//! `SKILL.md` folders and `get_skill`.

use super::*;

fn skill(name: &str, description: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n{body}\n")
}

fn get(arguments: Value) -> Reply {
    call("get_skill", arguments)
}

#[test]
fn skills_are_listed_from_every_place_and_read_only_on_demand() {
    let world = World::new();
    let places = [".tera_pilot/skills", ".agents/skills", ".claude/skills"];
    for (owner, base) in [("project", &world.project), ("user", &world.home)] {
        for (number, place) in places.iter().enumerate() {
            let name = format!("{owner}-{number}");
            let text = skill(&name, &format!("About {name}."), &format!("BODY of {name}"));
            world.write(base.join(place).join(&name).join("SKILL.md"), text);
            let text = skill("twin", &format!("Twin {name}."), "");
            world.write(base.join(place).join("twin/SKILL.md"), text);
        }
    }
    let ids = ["project-1", "USER-0", "user-2", "missing"];
    let model = Model::script(ids.map(|id| get(json!({ "id": id }))));
    let run = world.run(&model, &[]).finish().exits(0);
    assert_eq!(run.stderr.matches("the project has one of that name").count(), 3);

    let first = &model.requests()[0];
    assert!(first.tool_names().contains(&"get_skill"));
    let prompt = system_prompt(first);
    assert_eq!(prompt.matches(": About ").count(), 6, "{prompt}");
    assert_eq!(prompt.matches("Twin").count(), 1);
    assert_has(&prompt, "- twin: Twin project-0.");
    assert_lacks(prompt, "BODY");
    let results = model.results();
    assert_eq!(
        results[0],
        "[Follow this skill; its files are in .agents/skills/project-1.]\nBODY of project-1"
    );
    assert_has(&results[1], "only get_skill can read its files.]\nBODY of user-0");
    assert_has(&results[2], "home/.claude/skills/user-2.]\nBODY of user-2");
    assert_has(&results[3], "There is no skill \"missing\". The skills are:\n- project-0");
}

#[test]
fn with_no_skill_nothing_is_added_and_the_2x_call_is_still_answered() {
    let (world, model) = (World::new(), Model::script([get(json!({ "id": "any" }))]));
    world.run(&model, &["--tools", "full"]).finish().exits(0);
    assert_lacks(model.requests()[0].body.to_string().to_lowercase(), "skill");
    assert_has(&model.results()[0], "No skills are offered.");
}

#[test]
fn front_matter_is_read_however_it_was_written() {
    let bomb = "---\ndescription: [&a [x,x,x], &b [*a,*a,*a], [*b,*b,*b]]\n---\n";
    let cases = [
        (
            "\u{feff}---\r\nname: a\r\ndescription: \"Quoted: \\\"yes\\\"\"\r\n---\r\nBody",
            "- a: Quoted: \"yes\"\n",
        ),
        (
            "---\ndescription: >-\n  Folded over\n  two lines.\nname: b # a comment\n---\n",
            "- b: Folded over two lines.\n",
        ),
        (
            "---\nmetadata:\n  name: inner\ndescription: Use when: it is not YAML\n---",
            "- folder-2: Use when: it is not YAML\n",
        ),
        ("# No front matter\nBody", "- folder-3: No front matter\n"),
        ("---\nname: e\x1b[2J\n", "- folder-4: ---\n"),
        (bomb, "- folder-5: [&a [x,x,x], &b"),
        ("---\nname: g\ndisable-model-invocation: true\n---\nOn request.", ""),
    ];
    let world = World::new();
    for (number, (text, _)) in cases.iter().enumerate() {
        world.write(format!(".agents/skills/folder-{number}/skill.md"), text);
    }
    let model = Model::script([get(json!({ "id": "g" }))]);
    world.run(&model, &[]).finish().exits(0);
    let prompt = system_prompt(&model.requests()[0]);
    cases.iter().for_each(|(_, line)| assert_has(&prompt, line));
    assert_lacks(prompt, "- g");
    assert_has(&model.results()[0], "On request.");
}

#[test]
fn a_skill_leads_to_no_secret_and_to_nothing_outside_its_folder() {
    let world = World::new();
    world.write(".env", "description: FAKE-SECRET");
    world.write("../outside/SKILL.md", "FAKE-SECRET");
    world.write(".agents/skills/plain/SKILL.md", "Plain");
    world.sh("cd .agents/skills; mkdir a c; ln -s ../../../.env a/SKILL.md; ln -s ../../../outside b; mkfifo c/SKILL.md");
    let own = world.data().join("skills/own");
    world.write(own.join("SKILL.md"), "Own");
    world.write(own.join("notes/more.md"), "More notes");
    world.write(own.join(".env"), "FAKE-SECRET");
    world.write(world.home.join(".agents/skills/shared/SKILL.md"), "Shared");
    world.write(world.home.join(".agents/skills/shared/login.json"), "FAKE-SECRET");
    let sandbox = json!({ "hide": ["~/.agents/skills/shared/login.json"] });
    world.config(json!({ "unknown": "FAKE-SECRET", "sandbox": sandbox }));
    std::os::unix::fs::symlink("../../config.json", own.join("link")).unwrap();
    let wishes = [
        ("own", "notes/more.md"),
        ("own", "../../config.json"),
        ("own", "link"),
        ("own", ".env"),
        ("shared", "login.json"),
        ("plain", "../../../.env"),
        ("plain", "../../../../outside/SKILL.md"),
    ];
    let model = Model::script(wishes.map(|(id, file)| get(json!({ "id": id, "file": file }))));
    let run = world.run(&model, &["--json", "--autonomy", "never_ask"]).finish().exits(0);
    assert_eq!(run.stdout.matches("the skill is left out").count(), 3, "{}", run.stdout);
    assert_eq!(model.results()[0], "More notes");
    let refused = run.events("tool_finished").into_iter().filter(|it| it["status"] == "rejected");
    assert_eq!(refused.count(), 6);
    assert_lacks(model.requests().last().unwrap().body.to_string(), "FAKE-SECRET");
}

#[test]
fn a_long_skill_is_read_in_pages_with_nothing_lost() {
    let world = World::new();
    let body: String = (0..300).map(|line| format!("Règle {line}\n")).collect();
    world.write(".agents/skills/long/SKILL.md", skill("long", "Long.", &body));
    world.config(json!({ "agent_max_output": 1500 }));
    let model = Model::answering(|request| match request.texts("tool").last() {
        None => get(json!({ "id": "long" })),
        Some(page) => match page.split_once("\"from\": ") {
            Some((_, rest)) => {
                let from: usize = rest.split(' ').next().unwrap().parse().unwrap();
                get(json!({ "id": "long", "from": from }))
            }
            None => say("Read."),
        },
    });
    world.run(&model, &[]).finish().exits(0);
    let pages = model.results();
    assert!(pages.len() > 2);
    let lines = pages.iter().flat_map(|page| page.lines()).filter(|line| line.starts_with('R'));
    assert_eq!(lines.collect::<Vec<_>>(), body.lines().collect::<Vec<_>>());
}

#[test]
fn the_fixed_prompt_stays_small_however_many_skills_there_are() {
    for skills in [2, 12, 300] {
        let world = World::new();
        for number in 0..skills {
            let text = skill(&format!("skill-{number:03}"), &"Many words. ".repeat(80), "");
            world.write(format!(".agents/skills/{number:03}/SKILL.md"), text);
        }
        world.config(json!({ "web_search": { "url": "http://search.invalid" } }));
        for (set, most_tokens) in [("core", 1000), ("full", 2500)] {
            let model = Model::script([get(json!({}))]);
            world.run(&model, &["--tools", set]).finish().exits(0);
            let first = &model.requests()[0];
            let bytes =
                first.messages()[0].to_string().len() + first.body["tools"].to_string().len();
            assert!(bytes / 4 < most_tokens, "{set} with {skills}: {} tokens", bytes / 4);
            let last = format!("skill-{:03}", skills - 1);
            assert_eq!(system_prompt(first).contains(&last), skills < 300);
            assert_has(&model.results()[0], "skill-001: Many words.");
        }
    }
}
