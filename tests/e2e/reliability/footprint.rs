//! We take little address space and no core of the program's.

use crate::harness::*;

/// For a program with one thread, besides the library's own file.
const ADDRESS_SPACE_KIB: u64 = 5 << 10;

fn numbers(run: &Run) -> Vec<u64> {
    run.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// `prefix` is a command that sets a limit for the traced program.
fn run_limited(prefix: &[&str], how: &str) -> Run {
    let (preload, program) = (format!("LD_PRELOAD={}", library().display()), built("footprint"));
    Job::of(&[prefix, &["env", &preload, program.to_str().unwrap(), how]].concat()).untraced().run()
}

#[test]
fn a_limit_on_address_space_needs_only_a_few_mebibytes_for_us() {
    let untraced = numbers(&Job::new("footprint size").untraced().run())[0];
    let [size, library] = numbers(&Job::new("footprint size").run())[..] else { panic!() };
    let limit = untraced + library + ADDRESS_SPACE_KIB;
    assert!(size <= limit, "{size} KiB, of {limit}");
    let run = run_limited(&["/usr/bin/prlimit", &format!("--as={}", limit << 10)], "size");
    assert_eq!(run.messages().len(), 1, "{}", run.stderr);
    assert_contains(&run.stderr, "100,000 records, 0 dropped");
}

#[test]
fn a_small_program_can_lock_its_memory_under_the_default_limit() {
    let mut prefix = vec!["/usr/bin/prlimit", "--memlock=8388608"];
    // SAFETY: the call has no arguments.
    if unsafe { libc::geteuid() } == 0 {
        prefix.extend(["setpriv", "--bounding-set=-ipc_lock"]);
    }
    assert_contains(&run_limited(&prefix, "lock").stderr, "200,000 records, 0 dropped");
}

#[test]
fn our_threads_keep_all_cpus_when_libgomp_has_pinned_the_main_thread() {
    // SAFETY: the set is plain data, valid for the calls.
    let all = unsafe {
        let mut cpus = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus);
        libc::CPU_COUNT(&cpus) as u64
    };
    let job = Job::new("footprint_libgomp cpus").env("OMP_PROC_BIND", "true");
    let cpus = numbers(&job.env("OMP_PLACES", "threads").run());
    assert!(cpus.len() > 1 && cpus[0] == 1 && cpus[1..].iter().all(|&it| it == all), "{cpus:?}");
}

#[test]
fn exit_handlers_have_the_usual_stack_when_a_thread_of_ours_outlives_the_programs() {
    assert_eq!(Job::new("footprint last_thread").run().stdout, "handled\n");
}
