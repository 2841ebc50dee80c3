//! Makes HIP run one of its built-in kernels on each GPU. HIP builds those for any GPU that it
//! supports.

use super::log::{Entry, step, timed};
use crate::check::loaded::Loaded;
use std::ffi::{c_int, c_void};

/// The size of the buffer. HIP would fill a small one from the host, with no kernel.
const BYTES: usize = 4 << 20;
const FILLING: u8 = 0x5a;
const DEVICE_TO_HOST: c_int = 2;

pub(super) fn run(hip: Loaded) -> Result<(), String> {
    macro_rules! call {
        ($name:ident($($argument:expr => $type:ty),*)) => {{
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            // SAFETY: the types are those of HIP's header, and each buffer has `BYTES`.
            match unsafe { hip.function::<Function>(stringify!($name))?($($argument),*) } {
                0 => Ok(()),
                error => Err(format!("{} fails with error {error}", stringify!($name))),
            }
        }};
    }

    step("starting HIP");
    let mut count = 0;
    call!(hipGetDeviceCount(&mut count => *mut c_int))?;
    for index in 0..count {
        step(format!("filling memory on HIP's device {index}"));
        let (mut device, mut host) = (std::ptr::null_mut(), vec![0u8; BYTES]);
        call!(hipSetDevice(index => c_int))?;
        call!(hipMalloc(&mut device => *mut *mut c_void, BYTES => usize))?;
        let (result, times) = timed(|| {
            call!(hipMemset(device => *mut c_void, FILLING.into() => c_int, BYTES => usize))?;
            call!(hipDeviceSynchronize())
        });
        result?;
        Entry::Call("hipMemset".into(), times).print();
        let to = host.as_mut_ptr();
        call!(hipMemcpy(to => *mut u8, device => *mut c_void, BYTES => usize, DEVICE_TO_HOST => c_int))?;
        if host.iter().any(|&byte| byte != FILLING) {
            return Err("the memory comes back unfilled".into());
        }
        call!(hipFree(device => *mut c_void))?;
    }
    step("ending the process");
    Ok(())
}
