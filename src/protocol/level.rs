//! The named choices that a user makes in a flag, a variable or the config file.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// A word that names none of a choice's values.
#[derive(Debug, thiserror::Error)]
#[error("{given:?} is not one of {}", known.join(", "))]
pub struct UnknownChoice {
    given: String,
    known: &'static [&'static str],
}

/// Declares an enum that is written in snake case, and read in any letter case with `-` for `_`.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = UnknownChoice;

            fn from_str(given: &str) -> Result<Self, UnknownChoice> {
                match given.trim().to_ascii_lowercase().replace('-', "_").as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(UnknownChoice { given: given.to_owned(), known: Self::NAMES }),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

choice! {
    /// What goes ahead without asking.
    Autonomy {
        /// Reads inside the project.
        AlwaysAsk = "always_ask",
        /// Reads, and creating files.
        NewFilesOnly = "new_files_only",
        /// Whatever the kernel confines to the project.
        #[default]
        Sandboxed = "sandboxed",
        /// Everything that policy allows. Widening the sandbox is refused.
        NeverAsk = "never_ask",
    }
}

choice! {
    /// Whether the session may change anything.
    Mode {
        #[default]
        Work = "work",
        /// Read-only, at any autonomy level.
        Plan = "plan",
    }
}

choice! {
    /// Whether commands run under the kernel sandbox.
    SandboxMode {
        /// Use the best sandbox that this machine has, if any.
        #[default]
        Auto = "auto",
        /// Refuse commands when there is none.
        On = "on",
        Off = "off",
    }
}

choice! {
    /// Which calls a model reviews before the ordinary approval.
    GuardianLevel {
        #[default]
        Off = "off",
        DangerousOnly = "dangerous_only",
        All = "all",
    }
}

choice! {
    /// Which tools are advertised. A call to any built-in tool is served.
    ToolSet {
        Core = "core",
        #[default]
        Full = "full",
    }
}

choice! {
    /// How a long conversation is summarised.
    CompactionStrategy {
        /// One summary replaces everything.
        Code = "code",
        /// One summary replaces all but the recent messages.
        Intra = "intra",
        /// One summary for each chunk before the recent messages.
        #[default]
        Inter = "inter",
    }
}
