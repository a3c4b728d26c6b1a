//! Finds the tasks that a command is about.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::schema::Schema;
use super::task::{TASK_FILE, Task};
use super::{Category, EvalError, Split};
use crate::config::jsonc::{MAX_FILE_BYTES, read_bounded};
use crate::text::clip;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Where ids are looked up, and what is taken when no task is named.
    pub folder: PathBuf,
    /// Each an id, a task's folder or `task.json`, or a folder of tasks.
    pub named: Vec<String>,
    /// Any of these.
    pub categories: Vec<Category>,
    /// All of these.
    pub tags: Vec<String>,
    pub split: Option<Split>,
    pub shard: Option<Shard>,
}

/// Every `of`th task, beginning with the one numbered `index`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    of: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, of)| {
            Some(Self { index: index.trim().parse().ok()?, of: of.trim().parse().ok()? })
        });
        numbers
            .filter(|shard| (1..=shard.of).contains(&shard.index))
            .ok_or("expected I/N with I from 1 to N, such as 2/4")
    }
}

impl Selection {
    /// The tasks by id, and what is wrong with those that cannot be read.
    pub fn load(&self) -> Result<(Vec<Task>, Vec<EvalError>), EvalError> {
        let schema = Schema::of_tasks();
        let mut folders = Vec::new();
        for name in &self.named {
            folders.extend(self.resolve(name, &schema)?);
        }
        if self.named.is_empty() {
            folders = task_folders(&self.folder)?;
        }
        let (mut tasks, mut faults) = (Vec::<Task>::new(), Vec::new());
        for folder in folders {
            match Task::load(&folder, &schema) {
                Ok(task) => match tasks.iter().find(|other| other.id == task.id) {
                    Some(other) if other.folder == task.folder => {}
                    Some(other) => faults.push(EvalError::invalid(
                        &folder,
                        format!("{} has the id {:?} too", other.folder.display(), task.id),
                    )),
                    None => tasks.push(task),
                },
                Err(fault) => faults.push(fault),
            }
        }
        tasks.retain(|task| self.admits(task));
        if tasks.is_empty() && faults.is_empty() {
            let advice = "no task matches. Check --category, --tag and --split";
            return Err(EvalError::Request(advice.into()));
        }
        tasks.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some(Shard { index, of }) = self.shard {
            tasks = tasks.into_iter().skip(index - 1).step_by(of).collect();
        }
        Ok((tasks, faults))
    }

    /// As `load`, but any task that cannot be read is an error.
    pub fn tasks(&self) -> Result<Vec<Task>, EvalError> {
        let (tasks, faults) = self.load()?;
        faults.into_iter().next().map_or(Ok(tasks), Err)
    }

    /// The tasks of `folder` that the `smoke.json` beside it, or in it, names.
    pub fn smoke(folder: &Path) -> Result<Self, EvalError> {
        let inside = Some(folder.join("smoke.json")).filter(|file| file.exists());
        let file = inside.unwrap_or_else(|| folder.join("../smoke.json"));
        let bytes = read_bounded(&file, MAX_FILE_BYTES).map_err(EvalError::io("read", &file))?;
        let named = serde_json::from_str::<Vec<String>>(&encoding_rs::UTF_8.decode(&bytes).0);
        let named = named.ok().filter(|ids| !ids.is_empty()).ok_or_else(|| {
            EvalError::invalid(&file, "expected a JSON array of task ids, with at least one")
        })?;
        Ok(Self { folder: folder.into(), named, ..Self::default() })
    }

    fn admits(&self, task: &Task) -> bool {
        let has = |tag: &String| task.tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
        (self.categories.is_empty() || self.categories.contains(&task.category))
            && self.tags.iter().all(has)
            && self.split.is_none_or(|split| split == task.split)
    }

    fn resolve(&self, name: &str, schema: &Schema) -> Result<Vec<PathBuf>, EvalError> {
        let path = Path::new(name);
        if path.ends_with(TASK_FILE) && path.is_file() {
            return Ok(vec![Path::new(".").join(path).with_file_name("")]);
        }
        let places = [self.folder.join(name), path.into()];
        if let Some(folder) = places.into_iter().find(|folder| is_task(folder)) {
            return Ok(vec![folder]);
        }
        // A folder need not be named after its task.
        let all = task_folders(&self.folder).unwrap_or_default();
        let all: Vec<_> = all.iter().filter_map(|folder| Task::load(folder, schema).ok()).collect();
        if let Some(task) = all.iter().find(|task| task.id == name) {
            return Ok(vec![task.folder.clone()]);
        }
        if path.is_dir() {
            return task_folders(path);
        }
        let near = all.iter().find(|task| strsim::damerau_levenshtein(&task.id, name) <= 2);
        Err(EvalError::Request(format!(
            "{:?} is neither a folder nor the id of a task in {}. {}",
            clip(name, 100),
            self.folder.display(),
            near.map_or("Name the tasks' folder with --dir".into(), |task| {
                format!("Did you mean {}?", task.id)
            }),
        )))
    }
}

fn is_task(folder: &Path) -> bool {
    folder.join(TASK_FILE).is_file()
}

/// The folder itself if it is a task, or else the tasks in it.
pub fn task_folders(folder: &Path) -> Result<Vec<PathBuf>, EvalError> {
    if is_task(folder) {
        return Ok(vec![folder.into()]);
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|entry| entry.path()).filter(|it| is_task(it)).collect();
    found.sort();
    if found.is_empty() {
        return Err(EvalError::Request(format!(
            "there are no tasks in {}. Give --dir a folder whose subfolders hold a {TASK_FILE}",
            folder.display()
        )));
    }
    Ok(found)
}
