//! Prints each ROCTx range as it opens, and at exit how long each kernel ran.

use rocprof_plugin::{Detail, Kind, Phase, Plugin, Result, Setup};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Kernel {
    name: String,
    launches: u64,
    nanos: u64,
}

struct KernelTimes(Arc<Mutex<BTreeMap<u64, Kernel>>>);

impl Plugin for KernelTimes {
    const NAME: &CStr = c"kernel_times";

    fn initialize(setup: &Setup) -> Result<Self> {
        let kernels = Arc::new(Mutex::new(BTreeMap::<u64, Kernel>::new()));
        let (named, timed) = (Arc::clone(&kernels), Arc::clone(&kernels));
        let context = setup.context()?;
        setup.on_calls(context, Kind::Ranges, |call, _| {
            if call.phase() == Phase::Enter {
                eprintln!("{} {:?}", call.name(), call.arguments());
            }
        })?;
        setup.on_kernels(context, move |symbol| {
            named.lock().unwrap().entry(symbol.id).or_default().name = symbol.name.to_owned();
        })?;
        setup.buffer(context, &[Kind::Kernels], 64 << 10, move |batch| {
            let mut kernels = timed.lock().unwrap();
            for record in batch.records() {
                if let Detail::Kernel { kernel_id, .. } = record.detail {
                    let kernel = kernels.entry(kernel_id).or_default();
                    kernel.launches += 1;
                    kernel.nanos += record.end - record.start;
                }
            }
        })?;
        context.start()?;
        Ok(Self(kernels))
    }

    fn finalize(self) {
        for kernel in self.0.lock().unwrap().values().filter(|kernel| kernel.launches > 0) {
            eprintln!("{}: {} launches, {} ns", kernel.name, kernel.launches, kernel.nanos);
        }
    }
}

rocprof_plugin::export!(KernelTimes);
