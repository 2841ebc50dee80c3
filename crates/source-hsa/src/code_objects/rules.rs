//! One context's wishes about kernels: which of them, which of their launches, and by what name.
//!
//! A symbol is judged once, when it is loaded. One that needs nothing special has no [`KernelVerdict`].

use rocprof_core::{Context, Thread};
use rocprof_record::{ContextSet, TextId};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static RULES: OnceLock<KernelRules> = OnceLock::new();

type LaunchTest = Box<dyn Fn(u64) -> bool + Send + Sync>;
type SymbolTest = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

pub struct KernelRules {
    pub context: Context,
    pub wants_symbol: SymbolTest,
    /// Gets the number of a kernel's launch, from 1.
    pub wants_launch: Option<LaunchTest>,
    /// Within a range, a record has that range's name for the kernel's.
    pub takes_range_name: bool,
}

/// Before any kernel is loaded.
pub fn rule_kernels(rules: KernelRules) {
    let _ = RULES.set(rules);
}

pub(crate) enum KernelVerdict {
    LeftOut,
    Kept,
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

    /// The contexts that still want this launch, if any do, and its name.
    #[cold]
    #[inline(never)]
    pub(crate) fn apply(
        &self,
        thread: &Thread,
        contexts: ContextSet,
        name: TextId,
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
        match thread.range().text {
            _ if !is_wanted => {
                let others = contexts - rules.context.as_set();
                (!others.is_empty()).then_some((others, name))
            }
            text if text != TextId::NONE && rules.takes_range_name => Some((contexts, text)),
            _ => Some((contexts, name)),
        }
    }
}
