//! Symbols as their authors wrote them.

use crate::openmp::TargetRegion;
use cpp_demangle::{DemangleNodeType, DemangleOptions, DemangleWrite, ParseOptions, Symbol};
use std::fmt;

/// Back references let a short symbol stand for a name of any length.
const MAX_BYTES: usize = 1 << 20;
/// In the demangler's levels, of which a nested template takes several. Any stack has room for this.
const USUAL_DEPTH: u32 = 128;
const MAX_DEPTH: u32 = 4096;
const STACK_BYTES_FOR_MAX_DEPTH: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelNames {
    Full,
    /// Without its scope, template arguments and parameters.
    Truncated,
    Mangled,
}

impl KernelNames {
    /// A symbol that cannot be demangled stays as it is.
    pub fn of(self, symbol: &str) -> String {
        let detail = match self {
            Self::Full => Detail::Signature,
            Self::Truncated => Detail::BareName,
            Self::Mangled => return symbol.to_owned(),
        };
        let readable = |symbol| demangle(symbol, detail).unwrap_or_else(|| symbol.to_owned());
        let Some(TargetRegion { function, line, earlier }) = TargetRegion::of(symbol) else {
            return readable(symbol);
        };
        let number =
            if earlier == 0 { String::new() } else { format!(" #{}", u64::from(earlier) + 1) };
        format!("{} [omp target, line {line}{number}]", readable(function))
    }
}

/// With its scope and template arguments, but no parameters.
pub(crate) fn function_name(symbol: &str) -> String {
    demangle(symbol, Detail::QualifiedName).unwrap_or_else(|| symbol.to_owned())
}

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Signature,
    QualifiedName,
    BareName,
}

fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    // The demangler also takes types, and would make `float` of a kernel called `f`.
    if !symbol.starts_with("_Z") || symbol.ends_with('…') {
        return None;
    }
    // With relocatable device code, clang appends its file's hash to a static kernel.
    let end = symbol.find('.').or_else(|| symbol.rfind("__intern__")).unwrap_or(symbol.len());
    let (mangled, suffix) = symbol.split_at(end);
    let name = demangle_within(USUAL_DEPTH, mangled, detail).or_else(|| {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES_FOR_MAX_DEPTH);
            let deeper = || demangle_within(MAX_DEPTH, mangled, detail);
            thread.spawn_scoped(scope, deeper).ok()?.join().ok()?
        })
    })?;
    Some(match detail {
        Detail::Signature if !suffix.is_empty() => format!("{name} [clone {suffix}]"),
        Detail::Signature | Detail::QualifiedName => name,
        Detail::BareName => name.rsplit("::").next()?.split(['<', '[']).next()?.to_owned(),
    })
}

fn demangle_within(depth: u32, mangled: &str, detail: Detail) -> Option<String> {
    let symbol = Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(depth));
    let mut options = DemangleOptions::new().recursion_limit(depth);
    if detail != Detail::Signature {
        options = options.no_params().no_return_type();
    }
    let mut name = Name { is_bare: detail == Detail::BareName, ..Name::default() };
    symbol.ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.text)
}

#[derive(Default)]
struct Name {
    text: String,
    is_bare: bool,
    /// Those of hidden nodes too.
    bytes: usize,
    /// How many nodes are open, from the outermost list of template arguments on.
    hidden_nodes: usize,
}

impl DemangleWrite for Name {
    fn push_demangle_node(&mut self, node: DemangleNodeType) {
        if self.hidden_nodes > 0 || self.is_bare && node == DemangleNodeType::TemplateArgs {
            self.hidden_nodes += 1;
        }
    }

    fn pop_demangle_node(&mut self) {
        self.hidden_nodes = self.hidden_nodes.saturating_sub(1);
    }

    fn write_string(&mut self, text: &str) -> fmt::Result {
        self.bytes += text.len();
        if self.hidden_nodes == 0 {
            self.text.push_str(text);
        }
        if self.bytes > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::KernelNames::*;

    #[test]
    fn kernels_are_named_in_full_or_truncated() {
        for (symbol, full, truncated) in [
            ("_Z5saxpyfPKfPf", "saxpy(float, float const*, float*)", "saxpy"),
            ("_Z4halfPDF16_PDF16b", "half(_Float16*, std::bfloat16_t*)", "half"),
            ("_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step()", "step"),
            ("_ZN1a1kINS_1bIiEEEEvT_", "void a::k<a::b<int> >(a::b<int>)", "k"),
            ("_Z1kITnDaLi3EEvv", "void k<3>()", "k"),
            ("_Z1kB5cxx11v", "k[abi:cxx11]()", "k"),
            ("_ZL1kv.intern.1f", "k() [clone .intern.1f]", "k"),
            ("_ZL1kv__intern__1f", "k() [clone __intern__1f]", "k"),
            (
                "__omp_offloading_fe00_1a2b__Z8run_loopi_l12",
                "run_loop(int) [omp target, line 12]",
                "run_loop [omp target, line 12]",
            ),
            (
                "__omp_offloading_fe00_1a2b_main_l7_1",
                "main [omp target, line 7 #2]",
                "main [omp target, line 7 #2]",
            ),
        ] {
            let names = [Full, Truncated, Mangled].map(|style| style.of(symbol));
            assert_eq!(names, [full, truncated, symbol]);
        }
    }

    #[test]
    fn what_cannot_be_demangled_stays_as_it_is() {
        for symbol in
            ["", "f", "_Z", "_Z9short", "_Z1é", "_ZN1a1kI…", "__omp_offloading_x", "a::b<c>"]
        {
            assert_eq!([Full, Truncated].map(|style| style.of(symbol)), [symbol; 2]);
        }
    }

    #[test]
    fn no_depth_or_length_is_too_much() {
        let nested = |depth| format!("_Z1kI{}i{}Evv", "1aI".repeat(depth), "E".repeat(depth));
        assert_eq!(Full.of(&nested(300)).matches("a<").count(), 300);
        assert_eq!(Truncated.of(&nested(300)), "k");

        // Each pair holds the one before it twice.
        let pairs = ('1'..='9').chain('A'..='Z').map(|last| format!("S0_IS{last}_S{last}_E"));
        let doubling = format!("_Z1kI1pIiiE{}Evv", pairs.collect::<String>());
        let unclosed = nested(300)[..1000].to_owned();
        for symbol in [nested(7000), format!("_Z1k{}i", "P".repeat(29_000)), doubling, unclosed] {
            assert!(Full.of(&symbol) == symbol);
        }
    }
}
