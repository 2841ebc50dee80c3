//! Keeps each kernel on the thread that launched it.
//!
//! HIP's streams share a few queues, and ringing an intercept queue's doorbell submits every
//! packet that is ready, whoever wrote it. That thread's call would get the others' kernels. So a
//! thread writes its packet only when the doorbell has been rung for those before. The packets'
//! indices give the order, so a thread that is alone on its queue only loads and stores.

use crate::attach::Library;
use hsa_sys::{HSA_QUEUE_TYPE_COOPERATIVE, amd_queue_t};
use rocprof_core::os::{guarded, wait_until};
use rocprof_core::{HandleMap, fast_local};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

/// For a thread that has a place in the queue and does not ring, as HIP's never do today.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_STRIKES: u8 = 3;
const YIELDS: usize = 200;

/// By doorbell.
static QUEUES: HandleMap<Turn, 1024> = HandleMap::new();

static RESERVE: AtomicUsize = AtomicUsize::new(0);
static STORE_RELAXED: AtomicUsize = AtomicUsize::new(0);
static STORE_SCRELEASE: AtomicUsize = AtomicUsize::new(0);

#[repr(align(128))]
struct Turn {
    /// The packets before this index have been submitted.
    next: AtomicU64,
    is_ringing: AtomicBool,
    /// How often a thread has waited in vain.
    strikes: AtomicU8,
}

impl Default for Turn {
    /// Ahead of any queue, until it is first used.
    fn default() -> Self {
        Self { next: u64::MAX.into(), is_ringing: false.into(), strikes: 0.into() }
    }
}

struct Own {
    /// The index after this thread's last packets, if it has yet to ring for them. Else zero.
    reserved_until: Cell<u64>,
    is_ringing: Cell<bool>,
}

fast_local!(fn own_turn() -> &Own);

pub(crate) fn hook(library: &Library) {
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    if IS_HOOKED.swap(true, SeqCst) {
        return;
    }
    // The doorbells first: nobody must wait for a ring that we would not see.
    let hooks = [
        (c"hsa_signal_store_relaxed", &STORE_RELAXED, store_relaxed as *const ()),
        (c"hsa_signal_store_screlease", &STORE_SCRELEASE, store_screlease as *const ()),
        (c"hsa_queue_add_write_index_screlease", &RESERVE, reserve as *const ()),
    ];
    for (name, real, hook) in hooks {
        let Some(import) = library.import(name) else { return };
        real.store(import, SeqCst);
        library.inspect(|hip| hip.redirect(name, hook.expose_provenance()));
    }
}

unsafe extern "C-unwind" fn reserve(queue: *mut amd_queue_t, packets: u64) -> u64 {
    type Reserve = unsafe extern "C-unwind" fn(*mut amd_queue_t, u64) -> u64;
    // SAFETY: HIP's own call, passed on, with a queue.
    let (turn, index) = unsafe {
        let real = std::mem::transmute::<usize, Reserve>(RESERVE.load(Relaxed));
        // The turn first: were it set up by a thread that has a place, others could pass that one.
        (Turn::of(queue), real(queue, packets))
    };
    let follows_own = own_turn().reserved_until.replace(index + packets) == index;
    if let Some(turn) = turn.filter(|turn| !follows_own && turn.next.load(Acquire) < index) {
        turn.wait_for(index);
    }
    index
}

impl Turn {
    /// # Safety
    /// It is a queue of the runtime's.
    #[inline(always)]
    unsafe fn of(queue: *mut amd_queue_t) -> Option<&'static Self> {
        // SAFETY: the caller's promise, and others change the index atomically.
        let (facts, write_index) = unsafe {
            (&(*queue).hsa_queue, AtomicU64::from_ptr(&raw mut (*queue).write_dispatch_id))
        };
        let doorbell = facts.doorbell_signal.handle;
        let turn = QUEUES.get(doorbell).or_else(|| guarded(|| QUEUES.insert(doorbell)))?;
        let (next, written) = (turn.next.load(Acquire), write_index.load(Acquire));
        // It is new, or was an older queue's.
        if next > written {
            // ROCr writes to a cooperative one too, and it is not intercepted.
            let is_shared = facts.type_ == HSA_QUEUE_TYPE_COOPERATIVE;
            turn.strikes.store(if is_shared { MAX_STRIKES } else { 0 }, Relaxed);
            let _ = turn.next.compare_exchange(next, written, SeqCst, SeqCst);
        }
        Some(turn)
    }

    #[cold]
    #[inline(never)]
    fn wait_for(&self, index: u64) {
        // A client's callback may launch from inside this thread's own ring.
        if own_turn().is_ringing.get() || self.strikes.load(Relaxed) >= MAX_STRIKES {
            return;
        }
        let may_go = || self.next.load(Acquire) >= index;
        guarded(|| {
            for _ in 0..YIELDS {
                if may_go() {
                    return;
                }
                std::thread::yield_now();
            }
            // A ring takes long if the GPU is behind. This thread's would have waited for it too.
            let mut seen = self.next.load(Acquire);
            while !wait_until(PATIENCE, may_go) {
                let next = self.next.load(Acquire);
                if std::mem::replace(&mut seen, next) == next && !self.is_ringing.load(Relaxed) {
                    self.strikes.fetch_add(1, Relaxed);
                    return;
                }
            }
        });
    }
}

#[inline(always)]
unsafe fn store(real: &AtomicUsize, signal: u64, value: u64) {
    // SAFETY: HIP's own call, passed on.
    let store = || unsafe {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn(u64, u64)>(real.load(Relaxed))(
            signal, value,
        )
    };
    let Some(turn) = QUEUES.get(signal) else { return store() };
    let own = own_turn();
    let was_ringing = own.is_ringing.replace(true);
    let until = own.reserved_until.take();
    turn.is_ringing.store(true, Relaxed);
    store();
    own.is_ringing.set(was_ringing);
    turn.is_ringing.store(was_ringing, Relaxed);
    // A ring from inside this one may have gone further.
    if turn.next.load(Relaxed) < until {
        turn.next.store(until, Release);
    }
}

unsafe extern "C-unwind" fn store_relaxed(signal: u64, value: u64) {
    // SAFETY: HIP's own call, passed on.
    unsafe { store(&STORE_RELAXED, signal, value) }
}

unsafe extern "C-unwind" fn store_screlease(signal: u64, value: u64) {
    // SAFETY: HIP's own call, passed on.
    unsafe { store(&STORE_SCRELEASE, signal, value) }
}
