//! The HIP functions that timers call, found at run time. They are the same from HIP 5 on.

use crate::streams::{LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM};
use crate::timer::Status;
use crate::timer::last_error::LastError;
use rocprof_os::{in_each_object, open_library, symbol_in};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

const NOT_READY: Status = Status(600);
const CAPTURE_IMPLICIT: Status = Status(906);
const CAPTURE_MODE_RELAXED: c_int = 2;

/// A `hipStream_t`. It comes only from C, whose caller vouches for it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stream(u64);

impl Stream {
    pub(crate) const NULL: Self = Self(NULL_STREAM);

    fn is_of_current_device(self) -> bool {
        matches!(self.0, NULL_STREAM | LEGACY_STREAM | PER_THREAD_STREAM)
    }
}

/// A `hipEvent_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Event(usize);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Device(c_int);

macro_rules! functions {
    ($($name:ident: fn($($parameter:ty),*) -> $result:ty,)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Functions {
            fn of(library: NonNull<c_void>) -> Option<Self> {
                Some(Self {$(
                    // SAFETY: the handle is `dlopen`'s, and HIP's function has this type.
                    $name: unsafe {
                        let name = concat!(stringify!($name), "\0").as_ptr().cast();
                        let function = symbol_in(library.as_ptr(), CStr::from_ptr(name))?;
                        std::mem::transmute::<NonNull<c_void>, extern "C" fn($($parameter),*) -> $result>(function)
                    },
                )*})
            }
        }
    };
}

functions! {
    hipDeviceSynchronize: fn() -> Status,
    hipEventCreate: fn(&mut Event) -> Status,
    hipEventDestroy: fn(Event) -> Status,
    hipEventElapsedTime: fn(Option<&mut f32>, Event, Event) -> Status,
    hipEventRecord: fn(Event, Stream) -> Status,
    hipGetDevice: fn(&mut Device) -> Status,
    hipGetErrorName: fn(Status) -> *const c_char,
    hipGetStreamDeviceId: fn(Stream) -> Device,
    hipSetDevice: fn(Device) -> Status,
    hipStreamIsCapturing: fn(Stream, &mut c_int) -> Status,
    hipStreamSynchronize: fn(Stream) -> Status,
    hipThreadExchangeStreamCaptureMode: fn(&mut c_int) -> Status,
}

pub(crate) struct Hip {
    call: Functions,
    last_error: LastError,
}

/// Runs `work` with the loaded HIP, and preserves HIP's last error. If no HIP is loaded, the next
/// call looks again.
pub(crate) fn with<R>(work: impl FnOnce(&Hip) -> Result<R, Status>) -> Result<R, Status> {
    // A `OnceLock` would deadlock: finding HIP calls it, and a plugin's callback may come back
    // here.
    static HIP: AtomicPtr<Hip> = AtomicPtr::new(null_mut());
    if HIP.load(Acquire).is_null() {
        HIP.store(Box::into_raw(Box::new(Hip::find().ok_or(Status::NO_HIP)?)), Release);
    }
    // SAFETY: it comes from a box that is never freed.
    let hip = unsafe { &*HIP.load(Acquire) };
    hip.last_error.keep(|| work(hip))
}

impl Hip {
    fn find() -> Option<Self> {
        let paths = in_each_object(|object| {
            crate::library::is_runtime(object).then(|| object.path.to_owned())
        });
        let library = open_library(paths.first()?, libc::RTLD_NOLOAD | libc::RTLD_LAZY).ok()?;
        let (call, none) = (Functions::of(library)?, Event(0));
        let last_error = LastError::find(
            library,
            [&|| (call.hipEventDestroy)(none), &|| (call.hipEventElapsedTime)(None, none, none)],
        );
        Some(Self { call, last_error })
    }

    pub(crate) fn error_name(&self, error: Status) -> &'static CStr {
        // SAFETY: HIP returns a literal for any value, and stays loaded.
        unsafe { CStr::from_ptr((self.call.hipGetErrorName)(error)) }
    }

    pub(crate) fn refuse_capture(&self, stream: Stream) -> Result<(), Status> {
        let mut capture = 0;
        match (self.call.hipStreamIsCapturing)(stream, &mut capture) {
            CAPTURE_IMPLICIT => Err(Status::CAPTURING),
            Status::OK if capture != 0 => Err(Status::CAPTURING),
            status => status.into_result(),
        }
    }

    pub(crate) fn synchronize_stream(&self, stream: Stream) -> Result<(), Status> {
        // In any other mode, the wait invalidates the captures of other streams.
        let mut mode = CAPTURE_MODE_RELAXED;
        (self.call.hipThreadExchangeStreamCaptureMode)(&mut mode).into_result()?;
        let status = (self.call.hipStreamSynchronize)(stream);
        (self.call.hipThreadExchangeStreamCaptureMode)(&mut mode);
        status.into_result()
    }

    pub(crate) fn synchronize_device(&self) -> Result<(), Status> {
        (self.call.hipDeviceSynchronize)().into_result()
    }

    fn current_device(&self) -> Result<Device, Status> {
        let mut device = Device(0);
        (self.call.hipGetDevice)(&mut device).into_result().map(|()| device)
    }

    pub(crate) fn device_of(&self, stream: Stream) -> Result<Device, Status> {
        if stream.is_of_current_device() {
            return self.current_device();
        }
        Ok((self.call.hipGetStreamDeviceId)(stream))
    }

    /// Creates two events for a device. An event serves only the device that was current at its
    /// creation.
    pub(crate) fn create_events(&self, device: Device) -> Result<[Event; 2], Status> {
        let (current, mut events) = (self.current_device()?, [Event(0); 2]);
        if current != device {
            (self.call.hipSetDevice)(device).into_result()?;
        }
        let made =
            events.iter_mut().try_for_each(|event| (self.call.hipEventCreate)(event).into_result());
        if current != device {
            (self.call.hipSetDevice)(current);
        }
        made.map(|()| events)
    }

    pub(crate) fn record(&self, event: Event, stream: Stream) -> Result<(), Status> {
        (self.call.hipEventRecord)(event, stream).into_result()
    }

    /// Returns the time between two events, or `None` until the GPU has passed both. Unlike
    /// `hipEventQuery` and `hipEventSynchronize`, this does not invalidate a capture that has begun
    /// on the stream since.
    pub(crate) fn nanos_between(&self, [begin, end]: [Event; 2]) -> Option<Result<u64, Status>> {
        let mut millis = 0.0;
        let status = (self.call.hipEventElapsedTime)(Some(&mut millis), begin, end);
        let nanos = (f64::from(millis) * 1e6).round() as u64;
        (status != NOT_READY).then(|| status.into_result().map(|()| nanos))
    }
}
