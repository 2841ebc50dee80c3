//! A page of the manual, and the commands and links in it.

use crate::harness::repository;
use std::path::PathBuf;

/// Code in a sentence counts as a command if it begins with one of these.
const PROGRAMS: [&str; 9] =
    ["rocprof-rs", "cargo", "cc", "jq", "man", "mpirun", "pip", "python3", "sqlite3"];
/// The languages of the blocks that are not run. A `bash` block quotes a script that a command runs.
const OTHER_LANGUAGES: [&str; 9] =
    ["", "bash", "c", "cmake", "diff", "json", "python", "rust", "text"];

pub struct Page {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

/// A command that a page tells the reader to run.
pub struct Example {
    pub command: String,
    /// The `text` block that directly follows the command, if there is one.
    pub shown_output: Option<String>,
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Prose(&'a str),
    Block { language: &'a str, body: &'a str },
}

impl Page {
    /// Reads the page at a path within the repository.
    pub fn read(name: &str) -> Self {
        let path = repository().join(name).canonicalize().unwrap();
        Self { text: std::fs::read_to_string(&path).unwrap(), name: name.to_owned(), path }
    }

    /// Reads every page of the manual.
    pub fn all() -> Vec<Self> {
        let files = repository().join("docs").read_dir().unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let mut names: Vec<String> = names.filter(|name| name.ends_with(".md")).collect();
        names.extend(["README.md", "CHANGELOG.md", "tests/simgpu/README.md"].map(String::from));
        names.sort();
        names.iter().map(|name| Self::read(name)).collect()
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.text.split("```").enumerate().map(|(index, text)| match text.split_once('\n') {
            Some((language, body)) if index % 2 == 1 => Part::Block { language, body },
            _ => Part::Prose(text),
        })
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(|part| if let Part::Prose(text) = part { Some(text) } else { None })
    }

    /// Returns the bodies of the blocks in one language.
    pub fn blocks(&self, wanted: &str) -> Vec<&str> {
        let body_of = |part| match part {
            Part::Block { language, body } if language == wanted => Some(body),
            _ => None,
        };
        self.parts().filter_map(body_of).collect()
    }

    /// Returns the commands in the page's blocks and sentences, in order.
    pub fn examples(&self) -> Vec<Example> {
        let mut examples: Vec<Example> = Vec::new();
        let mut follows_commands = false;
        for part in self.parts() {
            let commands = match part {
                Part::Prose(text) if text.trim().is_empty() => continue,
                Part::Prose(text) => {
                    text.split('`').skip(1).step_by(2).filter_map(command_in_sentence).collect()
                }
                Part::Block { language: "sh", body } => lines_of(body),
                Part::Block { language: "sql", body } => vec![format!("query <<'END'\n{body}END")],
                Part::Block { language: "text", body } if follows_commands => {
                    examples.last_mut().unwrap().shown_output = Some(body.to_owned());
                    Vec::new()
                }
                Part::Block { language, .. } => {
                    assert!(OTHER_LANGUAGES.contains(&language), "{}: {language}", self.name);
                    Vec::new()
                }
            };
            follows_commands = matches!(part, Part::Block { language: "sh", .. });
            let example = |command| Example { command, shown_output: None };
            examples.extend(commands.into_iter().map(example));
        }
        examples
    }

    /// Returns the links within the repository, each as a file and perhaps an anchor in it.
    pub fn links(&self) -> Vec<(PathBuf, Option<String>)> {
        let targets = self.prose().flat_map(|text| text.split("](").skip(1));
        let targets = targets.map(|rest| rest.split(')').next().unwrap());
        let resolve = |target: &str| {
            let (file, heading) = target.split_once('#').unzip();
            let file = Some(file.unwrap_or(target)).filter(|file| !file.is_empty());
            let file = file.map_or(self.path.clone(), |file| self.path.with_file_name(file));
            (file, heading.map(String::from))
        };
        targets.filter(|target| !target.contains("://")).map(resolve).collect()
    }

    pub fn anchors(&self) -> Vec<String> {
        let headings = self.prose().flat_map(str::lines).filter(|line| line.starts_with('#'));
        let anchor = |line: &str| {
            let title = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
        };
        headings.map(anchor).collect()
    }
}

fn lines_of(block: &str) -> Vec<String> {
    let without_comment = |line: &str| line.split(" #").next().unwrap().trim().to_owned();
    let lines = block.replace("\\\n", "");
    let lines = lines.lines().filter(|line| !line.starts_with('#')).map(without_comment);
    lines.filter(|line| !line.is_empty()).collect()
}

/// Returns the command that checks a piece of code in a sentence. A script or a subcommand that is
/// only named is checked for existence.
fn command_in_sentence(code: &str) -> Option<String> {
    // A synopsis runs without its optional parts.
    let required: String = code.split(['[', ']']).step_by(2).collect();
    let words: Vec<&str> = required.split_whitespace().collect();
    let is_script = |word: &str| word.starts_with("scripts/") || word.starts_with(".ci/");
    let program = words.iter().find(|word| !word.contains('='))?;
    match words[..] {
        [script] if is_script(script) => Some(format!("test -e {script}")),
        ["rocprof-rs", command] => Some(format!("rocprof-rs {command} --help")),
        [_, _, ..] if is_script(program) || PROGRAMS.contains(program) => {
            Some(words.join(" ").replace("PROGRAM", "./app"))
        }
        _ => None,
    }
}
