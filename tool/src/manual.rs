//! The command's interface, and what is generated from it: help, completions and man pages.

use crate::launch::request;
use clap::{Arg, ArgAction, Args, Command, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use rocprof_settings::{Reader, vars};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const NAME: &str = "rocprof-rs";
const USAGES: [&str; 3] = [
    "rocprof-rs [rocprofv3's flags] -- PROGRAM [ARGUMENT...]",
    "rocprof-rs [legacy rocprof's flags] PROGRAM [ARGUMENT...]",
    "rocprof-rs COMMAND ...",
];
const EXAMPLES: [(&str, &str); 5] = [
    ("A summary, and a file for ui.perfetto.dev", "rocprof-rs -- ./app"),
    ("rocprofv3's CSV files", "rocprof-rs --kernel-trace --stats -f csv -d out -o run -- ./app"),
    (
        "Legacy rocprof's results.json",
        "rocprof-rs --hsa-trace --stats --timestamp on --roctx-trace ./app",
    ),
    (
        "Two ranks, for a second of every minute",
        "mpirun -n 64 rocprof-rs --profile-mpi-ranks 0,32 -P 59:1:0 -- ./app",
    ),
    ("Where the time went, in all ranks", "rocprof-rs summary out"),
];
const SECTIONS: [(&str, &str); 2] = [
    (
        "FILE NAMES",
        "-d and -o take %hostname%, %pid%, %rank%, %size%, %job%, %tag%, %argv%, %launch_time%, \
         %env{NAME}% and rocprofv3's other placeholders. No file is overwritten: an earlier run's \
         gets a numbered backup, and another process's of the same run keeps its name.",
    ),
    (
        "EXIT STATUS",
        "The status is the program's own, and a signal that ends it ends the launcher too. It is 2 for a bad command line, 126 or 127 if the program \
         cannot be run, and 125 if the trace cannot be set up or --strict finds it incomplete.",
    ),
];
const ENVIRONMENT: &str = "The variable in brackets after a flag does the same as the flag. If both are given, the flag wins.";

/// Returns the whole interface: the launcher's flags and the subcommands.
pub fn interface() -> Command {
    let examples = EXAMPLES.map(|(what, line)| format!("\n  # {what}\n  {line}"));
    let help = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort);
    let help_all = Arg::new("help-all").long("help-all").action(ArgAction::HelpLong);
    let interface = request::with_flags(crate::Command::augment_subcommands(Command::new(NAME)));
    // `disable_help_flag` below applies to the subcommands too, so each gets this flag back.
    let own_help = Arg::new("help").short('h').long("help").action(ArgAction::Help);
    let legacy = request::legacy_arguments()
        .into_iter()
        .map(|argument| argument.help_heading("Legacy rocprof only").hide_short_help(true));
    interface
        .about("Profiles AMD GPU and OpenMP programs, and reads their traces")
        .version(env!("CARGO_PKG_VERSION"))
        .override_usage(USAGES.join("\n       "))
        .after_help(format!("Examples:{}", examples.concat()))
        .args(legacy)
        .args([help.help("Print this help"), help_all.help("Print every flag")])
        .disable_help_flag(true)
        .mut_subcommands(|command| command.arg(own_help.clone().help("Print help")))
        .arg_required_else_help(true)
        .args_conflicts_with_subcommands(true)
}

/// Returns the interface without its hidden parts, which not all of the generators leave out
/// themselves.
fn public_interface() -> Command {
    let all = interface();
    let subcommands = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new(NAME)
        .about(all.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .args(
            all.get_arguments()
                .filter(|argument| !argument.is_hide_set())
                .map(|argument| argument.clone().hide_short_help(false)),
        )
        .subcommands(subcommands.cloned())
        .disable_help_flag(true)
        .disable_version_flag(true)
        .disable_help_subcommand(true)
}

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

pub fn print_completions(Completions { shell }: Completions) -> crate::Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_interface(), NAME, &mut script);
    // For bash, the generator spells a name with a dash in two ways, and then misses its own cases.
    let script = String::from_utf8(script)?.replace("rocprof__subcmd__rs", "rocprof__rs");
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Args)]
pub struct ManPages {
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn write_pages(ManPages { directory }: ManPages) -> crate::Outcome {
    let mut interface = public_interface();
    interface.build();
    std::fs::create_dir_all(&directory)?;
    for command in interface.get_subcommands() {
        Man::new(command.clone()).source(NAME).generate_to(&directory)?;
    }
    std::fs::write(directory.join(format!("{NAME}.1")), main_page(Man::new(interface))?)?;
    Ok(ExitCode::SUCCESS)
}

fn main_page(manual: Man) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    manual.render_title(&mut page)?;
    manual.render_name_section(&mut page)?;
    let mut synopsis = Roff::new();
    synopsis.control("SH", ["SYNOPSIS"]);
    for usage in USAGES {
        synopsis.text([roman(usage)]).control("br", []);
    }
    synopsis.to_writer(&mut page)?;
    manual.render_options_section(&mut page)?;
    manual.render_subcommands_section(&mut page)?;

    let mut rest = Roff::new();
    for (title, text) in SECTIONS {
        rest.control("SH", [title]).text([roman(text)]);
    }
    rest.control("SH", ["ENVIRONMENT"]).text([roman(ENVIRONMENT)]);
    for setting in vars::TABLE.iter().filter(|setting| setting.reader != Reader::Internal) {
        let default = setting.default.map(|text| format!(" [default: {text}]")).unwrap_or_default();
        rest.control("TP", [])
            .text([bold(setting.name)])
            .text([roman(setting.help), roman(default)]);
    }
    rest.control("SH", ["EXAMPLES"]);
    for (what, line) in EXAMPLES {
        rest.control("TP", []).text([roman(what)]).text([bold(line)]);
    }
    rest.to_writer(&mut page)?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        super::interface().debug_assert();
    }
}
