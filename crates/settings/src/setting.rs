//! The type of a setting, and the macro that declares the table of them.
//!
//! The table is split in two so that loading the library stays cheap. A constant holds only what
//! reading a value needs, and is inlined where it is used. The help texts are in a list that only
//! the command refers to, so the library has neither their pages nor their relocations.

use crate::{Variables, excerpt};
use std::ffi::OsStr;
use std::fmt::{self, Display};

/// The result of a setting's parser.
pub type Parsed<T> = Result<T, BadValue<T>>;

/// Describes a value that a parser refused.
#[derive(Debug, PartialEq)]
pub struct BadValue<T> {
    /// What is wrong, such as `bad size "12"`.
    pub problem: String,
    /// What would be right, such as `valid values are 64K to 1G`.
    pub advice: String,
    /// The good items of a list. They are used, although the others get a warning.
    pub valid_part: Option<T>,
}

impl<T> BadValue<T> {
    pub(crate) fn new(problem: &str, text: &str, advice: impl Display) -> Self {
        let problem = format!("{problem} {:?}", excerpt(text));
        Self { problem, advice: advice.to_string(), valid_part: None }
    }
}

impl<T> Display for BadValue<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; {}", self.problem, self.advice)
    }
}

/// An environment variable whose value is a `T`. It displays as the variable's name.
///
/// `D` is `&str` for a setting that has a default, and `()` for one that has none.
pub struct Setting<T, D = ()> {
    /// The name of the variable.
    pub name: &'static str,
    pub(crate) parser: fn(&OsStr) -> Parsed<T>,
    pub(crate) default: D,
}

impl<T, D: Copy> Copy for Setting<T, D> {}

impl<T, D: Copy> Clone for Setting<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, D> Display for Setting<T, D> {
    #[inline(always)]
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl<T, D> Setting<T, D> {
    /// Parses a value that comes from somewhere other than the environment.
    #[inline(always)]
    pub fn parse(self, value: impl AsRef<OsStr>) -> Parsed<T> {
        (self.parser)(value.as_ref())
    }

    /// Returns the value, or `None` if the variable is unset or bad. The default plays no part.
    #[inline(always)]
    pub fn get(self, variables: &impl Variables) -> Option<T> {
        self.read(variables, &mut Vec::new())
    }

    /// Returns the same as [`Setting::get`], and adds a line to `warnings` if the value is bad.
    #[inline(always)]
    pub fn read(self, variables: &impl Variables, warnings: &mut Vec<String>) -> Option<T> {
        parse_or_warn(self.name, self.parser, &variables.get(self.name)?, warnings)
    }

    /// Returns whether the variable has a value, good or bad.
    #[inline(always)]
    pub fn is_set(self, variables: &impl Variables) -> bool {
        variables.get(self.name).is_some()
    }
}

impl<T> Setting<T, &'static str> {
    /// Returns the default.
    #[inline(always)]
    pub fn default(self) -> T {
        let default = (self.parser)(self.default.as_ref());
        default.ok().expect("a test parses every default in the table")
    }

    /// Returns the value, or the default if the variable is unset or bad.
    #[inline(always)]
    pub fn value(self, variables: &impl Variables) -> T {
        self.read_or_default(variables, &mut Vec::new())
    }

    /// Returns the same as [`Setting::value`], and adds a line to `warnings` if the value is bad.
    #[inline(always)]
    pub fn read_or_default(self, variables: &impl Variables, warnings: &mut Vec<String>) -> T {
        match self.read(variables, warnings) {
            Some(value) => value,
            None => self.default(),
        }
    }
}

impl<D> Setting<bool, D> {
    /// Returns whether the variable is set to a true value.
    #[inline(always)]
    pub fn is_on(self, variables: &impl Variables) -> bool {
        self.get(variables) == Some(true)
    }
}

#[cold]
fn parse_or_warn<T>(
    name: &str,
    parser: fn(&OsStr) -> Parsed<T>,
    value: &OsStr,
    warnings: &mut Vec<String>,
) -> Option<T> {
    match parser(value) {
        Ok(value) => Some(value),
        // Blanks alone count as unset, unless they are a good path or pattern.
        Err(_) if value.as_encoded_bytes().trim_ascii().is_empty() => None,
        Err(bad) => {
            warnings.push(format!("{name}: {bad}"));
            bad.valid_part
        }
    }
}

/// Says who reads a setting, and so who warns of a bad value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// The library reads and checks it. The command may read it too.
    Library,
    /// Only the command reads it, and so only the command checks it.
    Command,
    /// The launcher or the library sets it for child processes. Users do not.
    Internal,
}

/// One row of [`crate::vars::TABLE`]: what the command and the tests know of a setting of any type.
pub struct Declaration {
    /// The name of the variable.
    pub name: &'static str,
    /// The default, as a user would write it.
    pub default: Option<&'static str>,
    /// One line for `--help` and the man page.
    pub help: &'static str,
    /// Who reads it.
    pub reader: Reader,
    /// Runs the setting's parser, and returns its message if it refuses the value.
    pub check: fn(&OsStr) -> Result<(), String>,
}

impl<T, D> Setting<T, D> {
    /// Returns the setting's row in the table. The library must not call it: see the module's header.
    pub fn declaration(self) -> &'static Declaration {
        let row = crate::vars::TABLE.iter().find(|row| row.name == self.name);
        row.expect("only the table's macro makes settings")
    }
}

/// Declares a constant for each setting, and `TABLE` with all of them.
macro_rules! settings {
    (@type) => { () };
    (@type $default:literal) => { &'static str };
    (@value) => { () };
    (@value $default:literal) => { $default };
    (@option) => { None };
    (@option $default:literal) => { Some($default) };
    ($($reader:ident {$(
        $constant:ident = $name:literal: $type:ty = $parser:expr, $(default $default:literal,)?
        help $help:literal;
    )*})*) => {
        $($(
            #[doc = concat!("`", $name, "`: ", $help, ".")]
            pub const $constant: $crate::Setting<$type, settings!(@type $($default)?)> =
                $crate::Setting {
                    name: $name,
                    parser: $parser,
                    default: settings!(@value $($default)?),
                };
        )*)*

        /// Lists every setting.
        pub static TABLE: &[$crate::Declaration] = &[$($(
            $crate::Declaration {
                name: $name,
                default: settings!(@option $($default)?),
                help: $help,
                reader: $crate::Reader::$reader,
                check: |value| $constant.parse(value).map(drop).map_err(|bad| bad.to_string()),
            },
        )*)*];
    };
}
pub(crate) use settings;
