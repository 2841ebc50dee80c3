//! The exit status, the signals and the streams are the program's.

use super::*;
use libc::{SIGCONT, SIGINT, SIGKILL, SIGRTMIN, SIGTERM, SIGTSTP, SIGUSR1};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use tempfile::TempDir;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Holds a launcher that leads a process group, and its program, which is ready for signals.
struct Running {
    launcher: Child,
    program: i32,
    stdout: BufReader<UnixStream>,
    directory: TempDir,
}

fn signal(target: i32, signal: i32) {
    // SAFETY: the target is a process or a group that this test has started.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

fn state_of(pid: i32) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

impl Running {
    fn start(line: &[String]) -> Self {
        Self::start_with(line, |command| _ = command.process_group(0).stdin(Stdio::null()))
    }

    fn start_with(line: &[String], prepare: impl FnOnce(&mut Command)) -> Self {
        let (directory, (ours, theirs)) = (TempDir::new().unwrap(), UnixStream::pair().unwrap());
        ours.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        let mut command = Command::new(launcher());
        command.args(["-f", "chrome", "-o", "run", "--"]).args(line).current_dir(&directory);
        prepare(command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null()));
        // SAFETY: the closure makes only a system call. A shell may have left the signal ignored.
        unsafe {
            command.pre_exec(|| {
                libc::signal(SIGTSTP, libc::SIG_DFL);
                Ok(())
            })
        };
        let launcher = command.spawn().unwrap();
        let mut running = Self { launcher, program: 0, stdout: BufReader::new(ours), directory };
        running.program = running.line().strip_prefix("ready ").unwrap().parse().unwrap();
        // Until its second child is there, the launcher cannot tell whom a signal was for.
        let children = format!("/proc/{0}/task/{0}/children", running.pid());
        wait_until(|| text_of(&children).split_whitespace().count() == 2);
        running
    }

    fn pid(&self) -> i32 {
        self.launcher.id() as i32
    }

    /// Returns the launcher's other child, which detects the signals that go to the whole group.
    fn sentinel(&self) -> i32 {
        let children = text_of(format!("/proc/{0}/task/{0}/children", self.pid()));
        let mut pids = children.split_whitespace().map(|pid| pid.parse().unwrap());
        pids.find(|&pid| pid != self.program).unwrap()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// A later signal through the launcher shows that it has passed on no second copy.
    #[track_caller]
    fn assert_got_once(&mut self, number: i32) {
        assert_eq!(self.line(), number.to_string());
        signal(self.pid(), SIGRTMIN() + 1);
        assert_eq!(self.line(), (SIGRTMIN() + 1).to_string());
    }

    fn end(&mut self) -> ExitStatus {
        wait_until(|| self.launcher.try_wait().unwrap().is_some());
        self.launcher.wait().unwrap()
    }

    fn export(&self) -> Timeline {
        Timeline::read(&self.directory.path().join("run_results.chrome.json"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.launcher.kill();
        let _ = self.launcher.wait();
    }
}

#[test]
fn the_status_or_the_signal_that_ends_the_program_ends_the_launcher() {
    let ending = |ending: &str| {
        script(&format!("exec rocprof-rs -- sh -c 'roctx_slow; {ending}'")).run_to_any_end()
    };
    assert_eq!(ending("exit 42").status.code(), Some(42));
    for number in [libc::SIGSEGV, libc::SIGPIPE, SIGKILL] {
        let run = ending(&format!("ulimit -c 0; kill -{number} $$"));
        assert_eq!((run.status.signal(), run.status.core_dumped()), (Some(number), false));
        assert_contains(&run.stderr, "sleeping");
    }
}

#[test]
fn a_program_that_cannot_run_gets_a_shells_status_and_leaves_nothing() {
    for (program, status, cause) in
        [("sumary", 127, "No such file"), ("/etc/passwd", 126, "Permission denied")]
    {
        let run = launch(program).run_to_any_end();
        assert_eq!((run.status.code(), run.files(".")), (Some(status), Vec::new()));
        assert_contains(&run.stderr, &format!("cannot run {program}: {cause}"));
    }
}

#[test]
fn streams_and_arguments_pass_untouched() {
    let run = script(r#"printf 'in\n' | rocprof-rs -- sh -c 'roctx_slow; cat; printf "[%s]" "$@"' - '' 'a b' -- --pmc $'\xff'"#).run();
    assert_eq!(run.stdout, "in\n[][a b][--][--pmc][\u{fffd}]");
}

#[test]
fn the_program_inherits_what_it_would_without_the_launcher() {
    let look = "grep '^Sig[BI]' /proc/self/status";
    for setting in ["", "--ignore-signal=PIPE,CHLD,INT --block-signal=USR1"] {
        let both =
            |launcher| format!("env {setting} {launcher} {look}; {launcher} ls /proc/self/fd <&-");
        assert_eq!(script(&both("rocprof-rs --")).run().stdout, script(&both("")).run().stdout);
    }
}

#[test]
fn a_signal_reaches_the_program_once_whether_it_is_for_the_launcher_or_the_group() {
    let mut running = Running::start(&words("@launch_signals"));
    for number in [SIGINT, SIGUSR1, SIGRTMIN()] {
        for target in [running.pid(), -running.pid()] {
            signal(target, number);
            running.assert_got_once(number);
        }
    }
    signal(running.pid(), SIGTERM);
    assert_eq!(running.end().code(), Some(7));
    assert_eq!(
        running.export().counts("marker"),
        [("goodbye", 1), ("ready", 1), ("signal", 13)].into()
    );
}

/// `timeout` signals its child and then its group. The launcher is made to take the first copy
/// before the second is sent, which is the order in which it could take them for two signals.
#[test]
fn a_signal_for_the_launcher_and_then_its_group_reaches_the_program_once() {
    let mut running = Running::start(&words("@launch_signals"));
    let (launcher, sentinel) = (running.pid(), running.sentinel());
    let is_pending = |number: i32| {
        let status = text_of(format!("/proc/{launcher}/status"));
        let set = status.lines().find_map(|line| line.strip_prefix("ShdPnd:\t")).unwrap();
        u64::from_str_radix(set, 16).unwrap() >> (number - 1) & 1 != 0
    };
    for number in [SIGINT, SIGUSR1] {
        signal(sentinel, libc::SIGSTOP);
        wait_until(|| state_of(sentinel) == Some('T'));
        signal(launcher, number);
        wait_until(|| !is_pending(number));
        signal(-launcher, number);
        signal(sentinel, SIGCONT);
        running.assert_got_once(number);
        // Nothing of that may be taken for the next signal.
        signal(launcher, number);
        running.assert_got_once(number);
    }
}

#[test]
fn only_the_program_holds_a_socket_that_it_inherits() {
    let mut running = Running::start_with(&words("@launch_signals"), |command| {
        // SAFETY: the closure makes only a system call.
        unsafe { command.pre_exec(|| Ok(_ = libc::dup2(libc::STDOUT_FILENO, 9))) };
    });
    // The launcher asks the sentinel about each signal, so after one the sentinel is fully set up.
    signal(running.pid(), SIGUSR1);
    running.assert_got_once(SIGUSR1);
    let has_it = |pid: i32| Path::new(&format!("/proc/{pid}/fd/9")).is_symlink();
    assert_eq!(
        [running.program, running.sentinel(), running.pid()].map(has_it),
        [true, false, false]
    );
}

#[test]
fn ctrl_c_on_a_terminal_reaches_the_programs_handler_once() {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: the call makes two descriptors, which are then ours.
    let [mut keyboard, terminal] = unsafe {
        let none = std::ptr::null_mut::<libc::c_char>();
        assert_eq!(libc::openpty(&mut master, &mut slave, none, none.cast(), none.cast()), 0);
        [master, slave].map(|descriptor| File::from_raw_fd(descriptor))
    };
    let descriptor = terminal.as_raw_fd();
    let mut running = Running::start_with(&words("@launch_signals"), |command| {
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || {
                libc::setsid();
                libc::ioctl(descriptor, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
    });
    keyboard.write_all(b"\x03").unwrap();
    running.assert_got_once(SIGINT);
}

#[test]
fn the_export_waits_for_a_child_whose_script_a_signal_has_ended() {
    let script = format!("{}; true", built("launch_signals").display());
    let mut running = Running::start(&["sh", "-c", &script].map(String::from));
    signal(-running.pid(), SIGTERM);
    assert_eq!(running.end().signal(), Some(SIGTERM));
    assert_eq!(markers(&running.export()), ["goodbye", "ready", "signal"]);
}

#[test]
fn the_launcher_stops_and_resumes_with_the_program_and_takes_it_along_when_killed() {
    let mut running = Running::start(&words("@launch_signals"));
    let both = [running.pid(), running.program];
    for target in [running.pid(), -running.pid()] {
        signal(target, SIGTSTP);
        wait_until(|| both.map(state_of) == [Some('T'); 2]);
        signal(target, SIGCONT);
        signal(running.pid(), SIGRTMIN());
        running.assert_got_once(SIGRTMIN());
    }
    signal(running.pid(), SIGKILL);
    wait_until(|| matches!(state_of(running.program), None | Some('Z')));
    assert_eq!(Timeline::export(running.directory.path()).named("signal").len(), 4);
}

#[test]
fn an_installation_whose_path_has_a_blank_works() {
    let copy = format!("cp -a {} 'my prefix'", built("prefix").display());
    let run = script(&format!("{copy}; 'my prefix/bin/rocprof-rs' -d out -- omp_single")).run();
    assert!(!Timeline::export(&run.path("out")).named("omp_parallel").is_empty());
}

#[test]
fn the_launcher_leaves_no_live_file_and_records_how_its_program_ended() {
    for (arguments, has_died) in [("", false), (" kill", true)] {
        let run = launch(&format!("-f none -- @exits_like_go{arguments}")).run_to_any_end();
        let files = run.files(&names_in(&run, ".")[0]);
        assert!(
            matches!(&files[..], [file] if file.extension().unwrap() == "rptrace"),
            "{files:?}"
        );
        let says = ["died", "died of signal 9"].map(|words| run.stderr.contains(words));
        assert_eq!(says, [has_died; 2], "{}", run.stderr);
    }
}
