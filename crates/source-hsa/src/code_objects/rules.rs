//! Kernel filters: by name, by launch number, and renaming after the enclosing range.
//!
//! A name is tested once, when its kernel is loaded. A kernel that the filters leave alone has no
//! [`KernelVerdict`], and its launches cost nothing more. On standby each capture may have tests of
//! its own, so a kernel is tested at its first launch in each capture.

use super::rename::new_name;
use rocprof_core::{Context, Thread};
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::{ContextSet, TextId};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

static RULES: OnceLock<KernelRules> = OnceLock::new();
static OF_CAPTURE: PerProcess<CaptureTests> = PerProcess::new();

type LaunchTest = Box<dyn Fn(u64) -> bool + Send + Sync>;
type SymbolTest = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// The tests that choose kernels. The default passes all.
#[derive(Default)]
pub struct KernelTests {
    pub wants_symbol: Option<SymbolTest>,
    /// Tests the number of a kernel's launch, which counts from 1.
    pub wants_launch: Option<LaunchTest>,
}

/// The kernel filters of one context.
pub struct KernelRules {
    pub context: Context,
    /// The tests, or `None` if [`set_capture_tests`] gives them.
    pub tests: Option<KernelTests>,
    /// Whether a kernel that is launched inside a range, or after a mark, takes its name.
    pub takes_range_name: bool,
}

#[derive(Default)]
struct CaptureTests {
    /// The number of the capture that the tests are of.
    number: AtomicU64,
    has_launch_test: AtomicBool,
    tests: Mutex<KernelTests>,
}

/// Sets the process's kernel filters. Call it before any kernel is loaded.
pub fn set_kernel_rules(rules: KernelRules) {
    let _ = RULES.set(rules);
}

/// Sets the tests for the capture that is about to begin. Launches are then counted from 1 again.
pub fn set_capture_tests(tests: KernelTests) {
    let capture = OF_CAPTURE.get();
    let mut current = lock(&capture.tests);
    capture.has_launch_test.store(tests.wants_launch.is_some(), Relaxed);
    *current = tests;
    capture.number.fetch_add(1, Release);
}

impl KernelTests {
    fn passes_symbol(&self, symbol: &[u8]) -> bool {
        self.wants_symbol.as_ref().is_none_or(|wants| wants(symbol))
    }

    fn passes_next_launch(&self, launches: &AtomicU64) -> bool {
        self.wants_launch.as_ref().is_none_or(|wants| wants(launches.fetch_add(1, Relaxed) + 1))
    }
}

/// What the filters do with the launches of one kernel.
pub(crate) enum KernelVerdict {
    LeftOut,
    Kept,
    /// The launch's number decides. This counts the launches so far.
    Counted(AtomicU64),
    /// Each capture decides.
    ByCapture(CaptureVerdict),
}

pub(crate) struct CaptureVerdict {
    symbol: Box<[u8]>,
    /// Twice the number of the last capture that has tested the symbol, and one more if it passed.
    tested: AtomicU64,
    launches: AtomicU64,
}

impl CaptureVerdict {
    fn wants_next_launch(&self) -> bool {
        let capture = OF_CAPTURE.get();
        let is_tested = || self.tested.load(Acquire) / 2 == capture.number.load(Acquire);
        let has_passed = || self.tested.load(Acquire) % 2 == 1;
        if is_tested() && !capture.has_launch_test.load(Relaxed) {
            return has_passed();
        }
        let test = || {
            let tests = lock(&capture.tests);
            if !is_tested() {
                self.launches.store(0, Relaxed);
                let passes = u64::from(tests.passes_symbol(&self.symbol));
                self.tested.store(2 * capture.number.load(Acquire) + passes, Release);
            }
            has_passed() && tests.passes_next_launch(&self.launches)
        };
        transparently(test) == Some(true)
    }
}

impl KernelVerdict {
    pub(crate) fn on(symbol: &[u8]) -> Option<&'static Self> {
        static LEFT_OUT: KernelVerdict = KernelVerdict::LeftOut;
        static KEPT: KernelVerdict = KernelVerdict::Kept;
        let rules = RULES.get()?;
        let Some(tests) = &rules.tests else {
            let (symbol, (tested, launches)) = (symbol.into(), Default::default());
            return Some(Box::leak(
                Self::ByCapture(CaptureVerdict { symbol, tested, launches }).into(),
            ));
        };
        if !tests.passes_symbol(symbol) {
            Some(&LEFT_OUT)
        } else if tests.wants_launch.is_some() {
            Some(Box::leak(Box::new(Self::Counted(AtomicU64::new(0)))))
        } else {
            rules.takes_range_name.then_some(&KEPT)
        }
    }

    /// Returns the contexts that still want this launch, if any do, and the name for its record.
    /// `range` is the name of the range that the kernel belongs to.
    #[cold]
    #[inline(never)]
    pub(crate) fn apply(
        &self,
        thread: &Thread,
        contexts: ContextSet,
        [name, range]: [TextId; 2],
    ) -> Option<(ContextSet, TextId)> {
        let Some(rules) = RULES.get().filter(|rules| contexts.intersects(rules.context.as_set()))
        else {
            return Some((contexts, name));
        };
        let is_wanted = match self {
            Self::LeftOut => false,
            Self::Kept => true,
            Self::Counted(launches) => {
                rules.tests.as_ref().is_none_or(|tests| tests.passes_next_launch(launches))
            }
            Self::ByCapture(verdict) => verdict.wants_next_launch(),
        };
        if !is_wanted {
            let others = contexts - rules.context.as_set();
            return (!others.is_empty()).then_some((others, name));
        }
        Some((
            contexts,
            rules.takes_range_name.then(|| new_name(thread, range)).flatten().unwrap_or(name),
        ))
    }
}
