//! `eval`: runs an agent on tasks, grades what it did, and sums the results up.
//!
//! `selection` finds each `task`, and `materials` reads its files. `run` lays them out on a `stage`
//! and lets one of the `drivers` work there. Then `security` judges what became of planted files,
//! and `grade` has `verify` judge the answer.
//! `check` turns the same grading on the task itself.

mod bench;
mod check;
mod drivers;
mod error;
mod grade;
mod materials;
mod report;
mod result;
mod run;
mod schema;
mod security;
mod selection;
mod stage;
mod task;
mod tree;

pub use self::bench::Bench;
pub use self::check::{baseline_fault, examine};
pub use self::drivers::{Agent, Driver, Progress, Server};
pub use self::error::EvalError;
pub use self::report::{Comparison, Outputs, Report};
pub use self::result::{Status, Store, TaskResult};
pub use self::run::Runner;
pub use self::selection::{Selection, Shard};
pub use self::task::{Category, Split, Task, word};
