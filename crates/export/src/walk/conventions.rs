//! Adapts entries to what scripts expect of rocprofv3's tables.
//!
//! A mangled kernel has the `.kd` of its descriptor's symbol. A call lasts at least 1 ns, although
//! the clock may not have moved during it. The timelines do without that nanosecond, since it could
//! make a call end after the one around it.

use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rocprof_record::{Kind, TextId};
use rocprof_symbols::KernelNames;
use rocprof_trace::{Error, Process};
use rustc_hash::FxHashMap;

pub(super) struct Conventions<'a> {
    process: &'a Process,
    is_mangled: bool,
    /// The symbol of each kernel, by its ID. They are read at the first dispatch.
    symbols: Option<FxHashMap<u64, TextId>>,
    name: String,
}

impl<'a> Conventions<'a> {
    pub(super) fn new(process: &'a Process, style: KernelNames) -> Self {
        let is_mangled = style == KernelNames::Mangled;
        Self { process, is_mangled, symbols: None, name: String::new() }
    }

    #[inline(never)]
    pub(super) fn apply<'e>(&'e mut self, entry: &mut Entry<'e>) -> Result<(), Error> {
        if entry.plan.is_call && entry.duration() == 0 && !entry.event.is_unfinished() {
            entry.end.0 = entry.end.0.saturating_add(1);
        }
        if entry.kind() != Kind::Kernel {
            return Ok(());
        }
        let symbols = match &mut self.symbols {
            Some(symbols) => symbols,
            none => {
                let kernels = self.process.kernels()?.into_iter();
                none.insert(kernels.map(|(id, kernel)| (id, kernel.symbol.name)).collect())
            }
        };
        let symbol = symbols.get(&entry.get(KnownField::KernelId)).copied();
        let name = entry.plan.own_name(&entry.event.record);
        entry.new_name = name.filter(|&name| symbol.is_some_and(|symbol| symbol != name));
        if let Some(mangled) = entry.kernel_name.filter(|_| self.is_mangled && name == symbol) {
            self.name.clear();
            self.name.extend([mangled, ".kd"]);
            entry.kernel_name = Some(&self.name);
        }
        Ok(())
    }
}
