//! C++ exceptions from a client's callbacks.

use super::with_plugins;
use crate::harness::*;
use std::os::unix::process::ExitStatusExt;

fn throwing_in(place: &str) -> Job {
    with_plugins(Job::new("hip_saxpy_6").rocm(6), &["libthrowing_client.so"]).env("THROW_IN", place)
}

#[test]
fn an_exception_from_any_callback_shows_its_own_message() {
    let places =
        "configure initialize thread table call code_object launch copy completion finalize";
    for place in places.split(' ') {
        let run = throwing_in(place).run_to_any_end();
        assert_eq!(run.status.signal(), Some(libc::SIGABRT), "{place}: {}", run.stderr);
        assert_contains(&run.stderr, &format!("what():  trouble in {place}\n"));
    }
}

#[test]
fn the_program_goes_on_after_a_standard_exception_from_a_buffers_callback() {
    let run = throwing_in("buffer").run();
    let warnings = run.messages();
    assert!(warnings.iter().all(|it| it.ends_with("threw an exception: trouble in buffer")));
    assert!(!warnings.is_empty());
    assert_contains(&run.stdout, &format!("\n{} batches\n", warnings.len()));

    let run = throwing_in("buffer_with_a_number").run_to_any_end();
    assert_contains(&run.stderr, "after throwing an instance of 'int'");
}
