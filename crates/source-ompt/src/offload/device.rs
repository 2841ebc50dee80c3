//! Devices, and the images of code on them.

use crate::abi::Code;
use crate::runtime::{is_libomp, is_libomptarget};
use rocprof_core::{Event, Thread, interest};
use rocprof_os::{Object, PerProcess, in_each_object, lock, transparently};
use rocprof_record::{Kind, Op};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// OpenMP's `omp_initial_device`.
pub(super) const HOST: c_int = -1;

/// One more than the highest device that has been initialized.
static DEVICE_COUNT: AtomicI32 = AtomicI32::new(0);
static RUNTIME_CODE: OnceLock<Vec<Range<usize>>> = OnceLock::new();
static LOADED: PerProcess<Mutex<Loaded>> = PerProcess::new();

#[derive(Default)]
struct Loaded {
    amd_gpus: Vec<c_int>,
    images: Vec<Image>,
}

#[derive(Clone, Copy)]
struct Image {
    device: c_int,
    module: u64,
    bytes: u64,
    on_host: u64,
}

impl Image {
    fn record(self, op: Op) {
        record(op, |_| [field(self.device), self.bytes, self.on_host]);
    }
}

/// Returns a device number as the low half of an argument.
pub(super) fn field(device: c_int) -> u64 {
    (device as u32).into()
}

/// Returns `number`, or [`HOST`] if it is no device's. libomptarget gives the host the number after
/// the last device's, which differs between machines.
pub(super) fn device_or_host(number: c_int) -> c_int {
    if (0..DEVICE_COUNT.load(Relaxed)).contains(&number) { number } else { HOST }
}

/// Notes in the trace that offload is traced. libomptarget may report devices although libomp never
/// starts.
pub(crate) fn describe(thread: &mut Thread) {
    if DEVICE_COUNT.load(Relaxed) > 0 {
        thread.note(Kind::Ompt.name(), true, "offload, through libomptarget");
    }
}

pub(super) fn is_in_program(code: Code) -> bool {
    let mut runtimes = RUNTIME_CODE.get().into_iter().flatten();
    code != 0 && !runtimes.any(|runtime| runtime.contains(&(code as usize)))
}

fn runtime_code(object: &Object) -> Option<Range<usize>> {
    let is_library = !object.path.is_empty();
    (is_library && (is_libomp(object) || is_libomptarget(object))).then(|| object.constants())
}

fn record<const N: usize>(op: Op, args: impl FnOnce(&mut Thread) -> [u64; N]) {
    let contexts = interest(op);
    if !contexts.is_empty() {
        Thread::with(contexts, |thread, contexts| {
            let args = args(thread);
            thread.instant(Event::new(op, contexts, args))
        });
    }
}

pub(crate) unsafe extern "C" fn initialize(
    device: c_int,
    kind: *const c_char,
    _handle: *const c_void,
    _lookup: *const c_void,
    _documentation: *const c_char,
) {
    // SAFETY: the runtime passes a C string or null.
    let kind = if kind.is_null() { b"" } else { unsafe { CStr::from_ptr(kind) }.to_bytes() };
    DEVICE_COUNT.fetch_max(device.saturating_add(1), Relaxed);
    transparently(|| {
        Thread::describe_now(describe);
        RUNTIME_CODE.get_or_init(|| in_each_object(runtime_code));
        lock(LOADED.get()).amd_gpus.extend(kind.starts_with(b"gfx").then_some(device));
        record(Op::OMP_DEVICE_INITIALIZE, |thread| [field(device), thread.symbol(kind).0]);
    });
}

pub(crate) extern "C" fn load(
    device: c_int,
    _file: *const c_char,
    _offset: i64,
    _address_in_file: u64,
    bytes: u64,
    on_host: u64,
    _on_device: u64,
    module: u64,
) {
    let image = Image { device, module, bytes, on_host };
    transparently(|| lock(LOADED.get()).images.push(image));
    image.record(Op::OMP_DEVICE_LOAD);
}

pub(crate) extern "C" fn unload(device: c_int, module: u64) {
    unload_where(|image| (image.device, image.module) == (device, module));
}

fn unload_where(is_gone: impl Fn(&Image) -> bool) {
    let take = || lock(LOADED.get()).images.extract_if(.., |image| is_gone(image)).collect();
    let gone: Vec<Image> = transparently(take).unwrap_or_default();
    for image in gone {
        image.record(Op::OMP_DEVICE_UNLOAD);
    }
}

/// Records a device's end, and the unloading of its images, which LLVM never reports. LLVM unloads
/// an AMD GPU's images as it finalizes that GPU, and leaves those of a host device loaded.
pub(crate) extern "C" fn finalize(device: c_int) {
    if transparently(|| lock(LOADED.get()).amd_gpus.contains(&device)) == Some(true) {
        unload_where(|image| image.device == device);
    }
    record(Op::OMP_DEVICE_FINALIZE, |_| [field(device)]);
}
