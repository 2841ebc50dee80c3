//! Works round a fault of ROCm 7.2's intercept queue: it copies packets that wrap around the ring
//! into a buffer of 256, however many they are. So a longer run is rung in two parts.

use super::packet::Packet;
use super::ring::Ring;
use crate::calls::real;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::HandleMap;
use rocprof_core::fast_local;
use rocprof_core::os::lock;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};

const STAGING_PACKETS: u64 = 256;

/// The lock keeps one thread from hiding a packet that another's ring is consuming.
static DOORBELLS: HandleMap<Mutex<Option<Ring>>, 1024> = HandleMap::new();

fast_local!(fn is_ringing() -> &Cell<bool>);

pub(super) fn watch(proxy: Ring) {
    if proxy.size() > STAGING_PACKETS {
        *lock(DOORBELLS.insert(proxy.facts().doorbell_signal.handle)) = Some(proxy);
    }
}

pub(super) fn forget(proxy: Ring) {
    if let Some(watched) = DOORBELLS.get(proxy.facts().doorbell_signal.handle) {
        *lock(watched) = None;
    }
}

#[inline(always)]
fn ring(watched: &Mutex<Option<Ring>>, store: impl Fn()) {
    // A client's callback may ring from inside the handler. The runtime puts that off.
    if is_ringing().replace(true) {
        return store();
    }
    ring_in_parts(watched, store);
    is_ringing().set(false);
}

#[inline(always)]
fn ring_in_parts(watched: &Mutex<Option<Ring>>, store: impl Fn()) {
    let watched = Session::current().map(|_| lock(watched));
    let Some(proxy) = watched.as_deref().copied().flatten() else {
        drop(watched);
        return store();
    };
    let (read, write) = (proxy.read_index(), proxy.write_index());
    let wrap = (read | (proxy.size() - 1)) + 1;
    if write > read + STAGING_PACKETS && write > wrap && wrap - read < proxy.size() {
        let header = proxy.header(wrap);
        let hidden = header.load(Acquire);
        if Packet::is_valid_header(hidden) {
            header.store(Packet::INVALID_HEADER, Release);
            store();
            header.store(hidden, Release);
            // If the run stopped sooner, the producer of that packet has yet to ring.
            if proxy.read_index() < wrap {
                return;
            }
        }
    }
    store();
}

macro_rules! store_hook {
    ($hook:ident, $function:ident) => {
        pub(crate) unsafe extern "C-unwind" fn $hook(
            signal: hsa_signal_t,
            value: hsa_signal_value_t,
        ) {
            #[inline(never)]
            extern "C-unwind" fn doorbell(signal: hsa_signal_t, value: i64, watched: *const ()) {
                // SAFETY: the program's own call, passed on; `watched` is an entry of the map.
                unsafe { ring(&*watched.cast(), || real::$function(signal, value)) };
            }

            match DOORBELLS.get(signal.handle) {
                Some(watched) => doorbell(signal, value, std::ptr::from_ref(watched).cast()),
                // SAFETY: the program's own call, passed on.
                None => unsafe { real::$function(signal, value) },
            }
        }
    };
}

store_hook!(store_relaxed, hsa_signal_store_relaxed);
store_hook!(store_screlease, hsa_signal_store_screlease);
