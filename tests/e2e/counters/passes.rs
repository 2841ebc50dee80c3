//! More counters than the hardware has slots.

use super::*;

const ALL: &str = "SQ_WAVES TA_FLAT_READ_WAVEFRONTS TA_FLAT_WRITE_WAVEFRONTS TA_TA_BUSY";

fn launched(flags: &str) -> Run {
    launch(&format!("{flags} -- @7 @hsa_dispatch 16")).env("SIMGPU_LOG", "simgpu.log").run()
}

fn runs(run: &Run) -> usize {
    run.stdout.matches("ok: ").count()
}

#[test]
fn the_program_runs_once_for_each_pass_and_the_results_are_joined() {
    let run = launched(&format!("--pmc {TOO_MANY} -d out -o a"));
    assert_eq!(runs(&run), 2);
    assert_contains(run.messages()[0], "the counters take 2 passes");
    assert_eq!(exports_in(&run, "out"), ["a_counters.csv", "pass_1", "pass_2"]);
    let rows = read_table(&text_of(run.path("out/a_counters.csv")));
    assert_eq!(rows.len(), 17);
    assert!(rows.iter().all(|row| row.names() == ALL));
    assert_true(&rows, &run);

    let lines =
        |pass| text_of(run.path(&format!("out/{pass}/a_counter_collection.csv"))).lines().count();
    assert_eq!(lines("pass_1") + lines("pass_2"), 2 + 4 * 17);
    assert_eq!(run.stderr.matches("TA_FLAT_WRITE_WAVEFRONTS").count(), 4, "{}", run.stderr);
}

#[test]
fn rotating_gives_each_kernel_every_group_in_one_run() {
    let run = launched(&format!("--pmc {TOO_MANY} --pmc-mode rotate"));
    assert_eq!(runs(&run), 1);
    assert_contains(&run.stderr, "each dispatch of a kernel counts the next group");
    let rows = all_counted(&run);
    for kernel in ["scale", "offset", "reverse", "spill"] {
        let own: Vec<_> = rows.iter().filter(|row| row.kernel.starts_with(kernel)).collect();
        let mut names: Vec<&str> =
            own[..2].iter().flat_map(|row| row.values.keys()).map(String::as_str).collect();
        names.sort_unstable();
        assert_eq!((names.join(" "), own[2].names()), (ALL.to_owned(), own[0].names()));
    }
}

#[test]
fn rocprofv3s_groups_rotate_by_their_interval() {
    let run = (Job::new("hsa_dispatch 5").rocm(7))
        .env("ROCPROF_COUNTER_GROUPS", "pmc: SQ_WAVES\npmc: GRBM_COUNT")
        .env("ROCPROF_COUNTER_GROUPS_INTERVAL", 2)
        .run();
    let initials: String = all_counted(&run).iter().map(|row| row.names().remove(0)).collect();
    assert_eq!(initials, "SSGGSS");
}

#[test]
fn a_pass_can_be_chosen_by_hand_and_one_too_many_is_reported() {
    let pass =
        |number| counting("hsa_dispatch 3", TOO_MANY).env("ROCPROF_COUNTER_PASS", number).run();
    let counts = [1, 2].map(|number| all_counted(&pass(number))[0].values.len());
    assert_eq!(counts.iter().sum::<usize>(), 4);
    assert_eq!(pass(3).messages()[0], "pass 3 counts nothing: the counters take only 2");
}

#[test]
fn each_pass_reads_the_same_input_and_a_failure_ends_the_passes() {
    let run = script(
        "echo text >input; rocprof-rs --pmc SQ_WAVES --pmc GRBM_COUNT -- cat <input
         rocprof-rs --pmc SQ_WAVES --pmc GRBM_COUNT -- sh -c 'echo once; exit 3'",
    )
    .run_to_any_end();
    assert_eq!((run.status.code(), &*run.stdout), (Some(3), "text\ntext\nonce\n"));
}

#[test]
fn legacy_rocprof_gets_one_table_for_all_the_lines_of_its_file() {
    let run = script(&format!(
        "printf 'pmc : Wavefronts\npmc: VALUInsts\nrange: 1:3\ngpu: 0 1 2 3\n' >in.txt
         rocprof-rs -i in.txt -o r.csv {}",
        words("@7 @hsa_dispatch 8").join(" ")
    ))
    .run();
    let table = text_of(run.path("r.csv"));
    let rows: Vec<Vec<String>> = table.lines().map(cells).collect();
    let column = |name: &str| {
        let column = rows[0].iter().position(|own| own == name).unwrap();
        rows[1..].iter().filter_map(|row| row[column].parse().ok()).collect::<Vec<f64>>()
    };
    assert_eq!([column("Wavefronts"), column("VALUInsts")], [[2.0, 3.0], [27.0, 27.0]]);
}
