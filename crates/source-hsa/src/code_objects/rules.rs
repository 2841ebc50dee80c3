//! Kernel filters: by name, by launch number, and renaming after the enclosing range.
//!
//! A name is tested once, when its kernel is loaded. A kernel that the filters leave alone has no
//! [`KernelVerdict`], and its launches cost nothing more.

use super::rename::new_name;
use rocprof_core::{Context, Thread};
use rocprof_record::{ContextSet, TextId};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static RULES: OnceLock<KernelRules> = OnceLock::new();

type LaunchTest = Box<dyn Fn(u64) -> bool + Send + Sync>;
type SymbolTest = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// The kernel filters of one context.
pub struct KernelRules {
    pub context: Context,
    pub wants_symbol: SymbolTest,
    /// Tests the number of a kernel's launch, which counts from 1.
    pub wants_launch: Option<LaunchTest>,
    /// Whether a kernel that is launched inside a range, or after a mark, takes its name.
    pub takes_range_name: bool,
}

/// Sets the process's kernel filters. Call it before any kernel is loaded.
pub fn set_kernel_rules(rules: KernelRules) {
    let _ = RULES.set(rules);
}

/// What the filters do with the launches of one kernel.
pub(crate) enum KernelVerdict {
    LeftOut,
    Kept,
    /// The launch's number decides. This counts the launches so far.
    Counted(AtomicU64),
}

impl KernelVerdict {
    pub(crate) fn on(symbol: &[u8]) -> Option<&'static Self> {
        static LEFT_OUT: KernelVerdict = KernelVerdict::LeftOut;
        static KEPT: KernelVerdict = KernelVerdict::Kept;
        let rules = RULES.get()?;
        if !(rules.wants_symbol)(symbol) {
            Some(&LEFT_OUT)
        } else if rules.wants_launch.is_some() {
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
            Self::Counted(launches) => rules
                .wants_launch
                .as_ref()
                .is_none_or(|wants| wants(launches.fetch_add(1, Relaxed) + 1)),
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
