//! Turns the symbols of kernels and functions into the names that their authors wrote.
//!
//! The library's kernel filters and the command's results both use [`kernel_name`], so a pattern
//! matches the name that the user sees. The library calls it on the program's threads, for names of
//! any size. So it takes no lock, needs almost none of the caller's stack, and has limits on depth,
//! length and time. A symbol that passes one of them stays as it is.

mod fortran;
mod openmp;
mod stack;
mod watchdog;

pub use rocprof_settings::KernelNames;

use cpp_demangle::error::Error;
use cpp_demangle::{DemangleNodeType, DemangleOptions, DemangleWrite, ParseOptions, Symbol};
use fortran::CrayKernel;
use openmp::TargetRegion;
use stack::{SpareStack, Stack};
use std::fmt;
use watchdog::ErasableCopy;

/// Limits a name's length. Back references let a short symbol stand for a name of any length.
const MAX_BYTES: usize = 1 << 20;
/// Within this many of the demangler's levels, backtracking is too short to need a watchdog. A nested
/// template takes about five.
const SHALLOW_DEPTH: u32 = 48;
/// Almost all names fit in this many levels.
const USUAL_DEPTH: u32 = 128;
const MAX_DEPTH: u32 = 4096;
/// Enough for one level in a build without optimization.
const STACK_BYTES_PER_LEVEL: usize = 32 << 10;

static USUAL_STACK: SpareStack<{ USUAL_DEPTH as usize * STACK_BYTES_PER_LEVEL }> =
    SpareStack::new();
type DeepStack = Stack<{ MAX_DEPTH as usize * STACK_BYTES_PER_LEVEL }>;

/// Returns the name of a kernel in the given style. A symbol that cannot be demangled stays as it is.
pub fn kernel_name(symbol: &str, style: KernelNames) -> String {
    let detail = match style {
        KernelNames::Full => Detail::Signature,
        KernelNames::Truncated => Detail::BareName,
        KernelNames::Mangled => return symbol.to_owned(),
    };
    let readable = |symbol| demangle(symbol, detail).unwrap_or_else(|| symbol.to_owned());
    if let Some(CrayKernel { procedure, line, number }) = CrayKernel::of(symbol) {
        let external = || procedure.strip_suffix('_').unwrap_or(procedure).to_owned();
        let procedure = demangle(procedure, detail).unwrap_or_else(external);
        return format!("{procedure} [offload, line {line} #{number}]");
    }
    let Some(TargetRegion { function, line, earlier }) = TargetRegion::of(symbol) else {
        return readable(symbol);
    };
    let number = if earlier == 0 { String::new() } else { format!(" #{}", u64::from(earlier) + 1) };
    format!("{} [omp target, line {line}{number}]", readable(function))
}

/// Returns the name of the function in which the user wrote a symbol's code, with its scope and
/// template arguments but no parameters. Returns `None` for outlined code that does not name it.
pub fn function_name(symbol: &str) -> Option<String> {
    let symbol = openmp::enclosing_function(symbol)?;
    Some(demangle(symbol, Detail::QualifiedName).unwrap_or_else(|| symbol.to_owned()))
}

/// How much of a function's signature to keep.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Signature,
    QualifiedName,
    BareName,
}

fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    if let Some(scopes) = fortran::scopes(symbol) {
        let first = if detail == Detail::BareName { scopes.len() - 1 } else { 0 };
        return Some(scopes[first..].join("::"));
    }
    // The demangler also takes types, and would make `float` of a kernel called `f`. An ellipsis
    // marks a symbol that the trace has cut short.
    if !symbol.starts_with("_Z") || symbol.ends_with('…') {
        return None;
    }
    // With relocatable device code, clang appends its file's hash to a static kernel.
    let end = symbol.find('.').or_else(|| symbol.rfind("__intern__")).unwrap_or(symbol.len());
    let (mangled, suffix) = symbol.split_at(end);
    let mut outcome = USUAL_STACK.run(|| demangle_within(SHALLOW_DEPTH, mangled, detail))?;
    if outcome == Err(Failure::TooDeep) {
        outcome = USUAL_STACK.run(|| demangle_within(USUAL_DEPTH, mangled, detail))?;
    }
    if outcome == Err(Failure::TooDeep) {
        outcome = DeepStack::map()?.run(|| demangle_within(MAX_DEPTH, mangled, detail));
    }
    let name = outcome.ok()?;
    Some(match detail {
        Detail::Signature if !suffix.is_empty() => format!("{name} [clone {suffix}]"),
        Detail::Signature | Detail::QualifiedName => name,
        Detail::BareName => name.rsplit("::").next()?.split(['<', '[']).next()?.to_owned(),
    })
}

/// Says why a symbol was not demangled, and so whether another attempt can help.
#[derive(PartialEq)]
enum Failure {
    TooDeep,
    /// The demangler does not understand the symbol, or it takes too much time or space.
    Hopeless,
}

fn demangle_within(depth: u32, mangled: &str, detail: Detail) -> Result<String, Failure> {
    let copy;
    let parse =
        |bytes| Symbol::new_with_options(bytes, &ParseOptions::default().recursion_limit(depth));
    let parsed = if depth <= SHALLOW_DEPTH {
        parse(mangled.as_bytes())
    } else {
        copy = ErasableCopy::of(mangled).ok_or(Failure::Hopeless)?;
        copy.parse_in_time(parse).ok_or(Failure::Hopeless)?
    };
    let symbol = parsed.map_err(|error| match error {
        Error::TooMuchRecursion => Failure::TooDeep,
        _ => Failure::Hopeless,
    })?;
    let mut options = DemangleOptions::new().recursion_limit(depth.max(USUAL_DEPTH));
    if detail != Detail::Signature {
        options = options.no_params().no_return_type();
    }
    let mut name = Name { is_bare: detail == Detail::BareName, ..Name::default() };
    match symbol.structured_demangle(&mut name, &options) {
        Ok(()) => Ok(name.text),
        Err(_) if name.bytes > MAX_BYTES => Err(Failure::Hopeless),
        // Printing gives no cause, and back references can make it go deeper than parsing did.
        Err(_) => Err(Failure::TooDeep),
    }
}

/// Collects the demangler's output. For a bare name, it leaves template arguments out.
#[derive(Default)]
struct Name {
    text: String,
    is_bare: bool,
    /// The length of all the output, with what was left out.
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
    use super::kernel_name;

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
            let names = [Full, Truncated, Mangled].map(|style| kernel_name(symbol, style));
            assert_eq!(names, [full, truncated, symbol]);
        }
    }

    #[test]
    fn what_cannot_be_demangled_stays_as_it_is() {
        for symbol in
            ["", "f", "_Z", "_Z9short", "_Z1é", "_ZN1a1kI…", "__omp_offloading_x", "a::b<c>"]
        {
            assert_eq!([Full, Truncated].map(|style| kernel_name(symbol, style)), [symbol; 2]);
        }
    }

    #[test]
    fn a_symbol_on_which_the_parser_would_backtrack_for_years_stays_as_it_is() {
        for (level, depth) in [("S_I", 8), ("S_I", 20), ("St1aIJ", 40), ("Zcv", 200)] {
            let symbol = format!("_Z1kI{}${}Evv", level.repeat(depth), "E".repeat(depth));
            assert_eq!(kernel_name(&symbol, Full), symbol);
        }
        let good = format!("_Z1kI{}i{}Evv", "St1aI".repeat(20), "E".repeat(20));
        assert_eq!(kernel_name(&good, Full).matches("std::a<").count(), 20);
    }

    #[test]
    fn no_depth_or_length_is_too_much_even_on_a_small_stack() {
        let thread = std::thread::Builder::new().stack_size(libc::PTHREAD_STACK_MIN);
        thread.spawn(demangle_deep_and_long_names).unwrap().join().unwrap();
    }

    fn demangle_deep_and_long_names() {
        let nested = |depth| format!("_Z1kI{}i{}Evv", "1aI".repeat(depth), "E".repeat(depth));
        assert_eq!(kernel_name(&nested(300), Full).matches("a<").count(), 300);
        assert_eq!(kernel_name(&nested(300), Truncated), "k");

        // Each pair holds the one before it twice.
        let pairs = ('1'..='9').chain('A'..='Z').map(|last| format!("S0_IS{last}_S{last}_E"));
        let doubling = format!("_Z1kI1pIiiE{}Evv", pairs.collect::<String>());
        let unclosed = nested(300)[..1000].to_owned();
        for symbol in [nested(7000), format!("_Z1k{}i", "P".repeat(29_000)), doubling, unclosed] {
            assert!(kernel_name(&symbol, Full) == symbol);
        }
    }
}
