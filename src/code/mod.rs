//! What source code means: its definitions, references and errors, from tree-sitter and from language
//! servers. Nothing is loaded, indexed or started before it is needed.
//!
//! Lines count from 0, and ranges leave out their end.

mod branches;
mod definitions;
mod errors;
mod language;
mod loops;
mod map;
mod occurrences;
mod outline;
mod pieces;
mod servers;
mod source;
mod survey;
mod syntax;

pub use self::branches::{Branch, Form};
pub use self::definitions::{Definition, Kind};
pub use self::errors::SyntaxError;
pub use self::language::Language;
pub use self::loops::Origins;
pub use self::map::map;
pub use self::occurrences::{Location, Occurrences, column_at, last_word, occurrences};
pub use self::outline::outline;
pub use self::pieces::{Piece, Role, Span};
pub use self::servers::{Servers, Surroundings};
pub use self::source::{MAX_SOURCE_BYTES, Reference, Source, new_syntax_errors};
