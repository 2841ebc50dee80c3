//! The cores and GPUs of a run, and ranks that share them.

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use crate::launch::{script, words};
use serde_json::json;

/// Runs two ranks at once. In the line, `$r` is the rank, and `one two` are the pipes of their meetings.
fn two_ranks(line: &str) -> Run {
    let text = format!(
        "mkfifo one two; export PMI_SIZE=2 ROCPROF_OUTPUT_PATH=trace
         rank() {{ r=$1; PMI_RANK=$r rocprof-rs -f none -- {line}; }}
         rank 0 & first=$!; rank 1; wait $first"
    );
    script(&text).run()
}

fn finding<'a>(answers: &'a Value, topic: &str) -> Option<&'a Value> {
    list(&answers["findings"]).iter().find(|finding| finding["topic"] == topic)
}

/// Returns the time for which both of two processes had begun and not ended.
fn time_together(answers: &Value) -> u64 {
    let moments = |key: &str| [0, 1].map(|index| number(&answers["processes"][index][key]));
    let ([start, other_start], [end, other_end]) = (moments("start_ns"), moments("end_ns"));
    end.min(other_end) - start.max(other_start)
}

#[test]
fn ranks_that_each_have_a_gpu_0_share_it_only_if_it_is_the_same_device() {
    let with_devices = |devices: &str| {
        let variables = format!(
            "SIMGPU_DEVICES=2 SIMGPU_KERNEL_NS=1000000 SIMGPU_LOG=$r.log ROCR_VISIBLE_DEVICES={devices}"
        );
        two_ranks(&words(&format!("@6 {variables} @hsa_meeting $((20-15*r)) one two")).join(" "))
    };
    let apart = with_devices("$r");
    let answers = answers_of(&apart);
    let facts =
        |gpu: &Value| ["name", "pci", "uuid", "ranks", "shared_ns"].map(|key| gpu[key].clone());
    assert_eq!(
        json!(Vec::from_iter(list(&answers["run"]["gpus"]).iter().map(facts))),
        json!([
            ["GPU 0", "0000:10:00.0", "GPU-5100000000000001", [0], null],
            ["GPU 0", "0000:11:00.0", "GPU-5100000000000002", [1], null],
        ])
    );
    assert_eq!(finding(&answers, "shared_gpu"), None);
    assert_contains(&apart.summary(), "gfx90a, 0000:11:00.0, GPU-5100000000000002\n");

    let together = with_devices("1,0");
    let answers = answers_of(&together);
    let found = finding(&answers, "shared_gpu").unwrap();
    let text = found["text"].as_str().unwrap();
    assert_contains(text, "Ranks 0-1 share the GPU at 0000:11:00.0 on ");
    assert_contains(text, "no traced rank uses 1 other GPU.");
    // Rank 0 has more kernels, and can have waited for no more than those of rank 1.
    let log = crate::launch::text_of(together.path("1.log"));
    let kernels = log.lines().map(|line| serde_json::from_str::<Truth>(line).unwrap());
    let busy: u64 = kernels.filter(Truth::is_programs_kernel).map(|it| it.end - it.start).sum();
    assert_within(5000, &found["saving_ns"], busy);
    assert_contains(&together.summary(), "GPU 0 of rank 0, shared with 1 other: ");
}

#[test]
fn ranks_that_are_pinned_to_one_core_lose_the_share_of_their_threads_that_have_none() {
    // SAFETY: the call has no arguments.
    let core = unsafe { libc::sched_getcpu() }.to_string();
    let run = two_ranks(&format!("taskset -c {core} omp_meeting $((1 + 2 * r)) one two"));
    let answers = answers_of(&run);
    let shared = &answers["run"]["shared_cores"][0];
    assert_eq!(
        json!([shared["cores"], shared["ranks"], shared["threads"]]),
        json!([core, [0, 1], 4])
    );
    assert_eq!(
        json!([answers["run"]["cores"], answers["processes"][1]["cores"]]),
        json!([1, core])
    );
    let [start, end] = ["start_ns", "end_ns"].map(|key| number(&answers["processes"][1][key]));
    let (together, found) = (time_together(&answers), finding(&answers, "shared_cores").unwrap());
    assert_within(2, &found["saving_ns"], together * 3 / 4 + (end - start - together) * 2 / 3);
    assert_contains(&run.summary(), &format!("* Ranks 0-1 share 1 core ({core}) on "));
    assert_contains(&run.summary(), ", 2 ranks, 1 core\n");
}

#[test]
fn ranks_share_cores_only_on_one_host_at_one_time_and_when_there_are_too_few() {
    let answers_for = |ranks: &[(&str, &str, u64)]| {
        let directory = tempfile::tempdir().unwrap();
        for (rank, &(host, cores, delay)) in (0..).zip(ranks) {
            let mut synthetic = SyntheticTrace::new(host, rank, SECOND).later(delay * SECOND);
            synthetic.cores = Some(cores.to_owned());
            synthetic.range("solve", [0, 6 * SECOND]);
            synthetic.store(directory.path());
        }
        answers_with(directory.path(), &[])
    };
    for (ranks, cores) in [
        (&[("a", "0-2", 0); 3][..], 3),
        (&[("a", "0", 0), ("a", "1", 0)], 2),
        (&[("a", "0", 0), ("b", "0", 0)], 2),
        (&[("a", "0", 0), ("a", "0", 6)], 1),
    ] {
        let answers = answers_for(ranks);
        assert_eq!(
            (&answers["run"]["cores"], topics(&answers)),
            (&json!(cores), vec![]),
            "{ranks:?}"
        );
    }
    for (ranks, sharing, seconds) in [
        (&[("a", "0-1", 0); 3][..], json!([0, 1, 2]), 2),
        (&[("a", "0-63", 0), ("a", "5", 0), ("a", "5", 2)], json!([1, 2]), 2),
        (
            &[("a", "0-1", 0), ("a", "0-1", 0), ("a", "1-2", 0), ("a", "1-2", 2)],
            json!([0, 1, 2, 3]),
            1,
        ),
    ] {
        let answers = answers_for(ranks);
        assert_eq!(answers["run"]["shared_cores"][0]["ranks"], sharing);
        assert_within(
            1,
            &finding(&answers, "shared_cores").unwrap()["saving_ns"],
            seconds * SECOND,
        );
    }
}
