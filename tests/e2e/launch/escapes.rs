//! Users' text reaches the terminal without its control characters, in every message.

use super::*;

/// It retitles a terminal, clears it, and overwrites the line.
const ODD: &str = "a\x1b]0;title\x07\u{9b}2J\rb";

#[test]
fn no_message_has_a_control_character_of_a_name_a_path_or_an_argument() {
    let lines = r#"
        cp "$(command -v sudden_death)" "$ODD"; cp "$(command -v roctx_lifetime)" "2$ODD"
        rocprof-rs -d "out$ODD" -f csv -o "$ODD" -- "./$ODD" kill
        for verb in summary status export 'export -f rocprof' 'report -o page'; do rocprof-rs $verb "out$ODD"; done
        rocprof-rs diff "out$ODD" "out$ODD"
        rocprof-rs summary "$ODD"
        rocprof-rs export "out$ODD" -o "/dev/null/$ODD"
        rocprof-rs export "out$ODD" -f "$ODD"
        rocprof-rs -- "$ODD$ODD"
        rocprof-rs "--$ODD" -- true
        rocprof-rs --timestamp "$ODD" true
        rocprof-rs --log-level env --kernel-include-regex "gemm${ODD//]}" -- true
        echo "pmc: $ODD" >"$ODD.txt"; rocprof-rs -i "$ODD.txt" -- true
        printf 'jobs:\n- "\\e[2J": 1' >"$ODD.yaml"; rocprof-rs -i "$ODD.yaml" -- true
        echo '<metric name=A expr=1/>' >"$ODD.xml"; rocprof-rs avail --arch gfx90a -E "$ODD.xml" -r '^A$'
        ROCPROF_OUTPUT_PATH="bare$ODD" LD_PRELOAD=$(rocprof-rs path) "./2$ODD"
        true"#;
    // The parser of the command line strips escape codes unless it believes in a terminal.
    let run = script(&format!("set +e\n{lines}")).env("ODD", ODD).env("CLICOLOR_FORCE", 1).run();
    let all = format!("{}{}", run.stdout, run.stderr);
    // The shell reports the program that was killed.
    let ours = all.split('\n').filter(|line| !line.starts_with("/bin/bash: "));
    let raw: Vec<&str> = ours.filter(|line| line.contains(char::is_control)).collect();
    assert!(raw.is_empty(), "{raw:#?}");
    assert!(all.matches("\\u{1b}").count() > 20, "{all}");
}
