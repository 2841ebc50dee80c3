//! The help, and the completions and man pages that `scripts/install` lays out.

use crate::harness::*;
use crate::launch::{launch, script, text_of, words};

#[test]
fn the_help_is_short_and_its_examples_run() {
    let help = launch("--help").run().stdout;
    assert!(help.lines().count() <= 60, "{help}");
    let examples = help.split_once("Examples:").unwrap().1.replace("mpirun -n 64", "");
    assert!(examples.matches("rocprof-rs ").count() >= 3);
    script(&examples.replace("./app", &words("@6 @hip_ranges_6").join(" "))).run();
}

#[test]
fn every_flag_is_in_the_man_page_and_in_the_manual() {
    let help = launch("--help-all").run().stdout;
    let declarations = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let flags: Vec<&str> = declarations
        .filter_map(|line| line.split([' ', '[']).find(|word| word.starts_with("--")))
        .collect();
    assert!(flags.len() > 40, "{flags:?}");

    let man =
        format!("LC_ALL=C MANWIDTH=200 man --warnings -M {}", built("prefix/share/man").display());
    let page = script(&format!("{man} rocprof-rs rocprof-rs-doctor")).run();
    assert_eq!(page.stderr, "");
    let manual = ["command", "counters", "migrating"]
        .map(|page| text_of(repository().join(format!("docs/{page}.md"))))
        .concat();
    for flag in flags {
        assert_contains(&page.stdout, flag);
        assert_contains(&manual, &format!("`{flag}"));
    }
}

#[test]
fn bash_completes_flags_values_and_commands() {
    let complete = |line: &str| {
        let file = built("prefix/share/bash-completion/completions/rocprof-rs");
        script(&format!(
            r#"set +e; . {}; COMP_WORDS=(rocprof-rs {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               function=$(complete -p rocprof-rs | sed 's/.*-F \([^ ]*\).*/\1/')
               $function rocprof-rs "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#,
            file.display()
        ))
        .run()
        .stdout
    };
    assert_eq!(
        ["--kernel-tr", "-f pf", "do", "de", "doctor --out"].map(complete).concat(),
        "--kernel-trace\npftrace\ndoctor\n\n--output-directory\n"
    );
    for file in ["zsh/site-functions/_rocprof-rs", "fish/vendor_completions.d/rocprof-rs.fish"] {
        assert_contains(&text_of(built("prefix/share").join(file)), "kernel-trace");
    }
}
