//! Which kernels the tracer gets, by their names as the results will show them.

use regex_lite::Regex;
use rocprof_core::Context;
use rocprof_os::in_each_object;
use rocprof_settings::Numbers;
use rocprof_source_hsa::KernelRules;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

pub struct KernelFilter {
    pub include: Option<Regex>,
    pub exclude: Option<Regex>,
    pub iterations: Option<Numbers>,
    pub takes_range_name: bool,
}

impl KernelFilter {
    /// `style` is a value of `ROCPROF_KERNEL_NAMES`.
    pub fn apply_to(self, context: Context, style: &'static str) {
        let Self { include, exclude, iterations, takes_range_name } = self;
        let has_pattern = include.is_some() || exclude.is_some();
        if !has_pattern && iterations.is_none() && !takes_range_name {
            return;
        }
        let is_match = move |name: String| {
            include.as_ref().is_none_or(|pattern| pattern.is_match(&name))
                && !exclude.as_ref().is_some_and(|pattern| pattern.is_match(&name))
        };
        rocprof_source_hsa::rule_kernels(KernelRules {
            context,
            wants_symbol: Box::new(move |symbol| !has_pattern || is_match(shown(symbol, style))),
            wants_launch: iterations
                .map(|wanted| Box::new(move |launch| wanted.contains(launch)) as _),
            takes_range_name,
        });
    }
}

fn shown(symbol: &[u8], style: &str) -> String {
    let as_it_is = String::from_utf8_lossy(symbol).into_owned();
    if style == "mangled" || !symbol.starts_with(b"_Z") {
        return as_it_is;
    }
    let name = demangled(symbol).unwrap_or_else(|| roughly_demangled(&as_it_is));
    if style == "truncated" { bare_name(&name) } else { name }
}

/// libstdc++ gives up on a symbol of over 1,024 bytes, and before GCC 13 on half precision. This
/// is the function with its scopes, and for parameters the symbol, which has every other name.
fn roughly_demangled(symbol: &str) -> String {
    let is_nested = symbol.starts_with("_ZN");
    let mut rest = symbol["_Z".len()..].trim_start_matches(['N', 'L']);
    let next_name = || {
        let (length, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let name;
        (name, rest) = after.split_at_checked(length.parse().ok()?)?;
        rest = rest.trim_start_matches('L');
        Some(name)
    };
    let names: Vec<&str> =
        std::iter::from_fn(next_name).take(if is_nested { usize::MAX } else { 1 }).collect();
    format!("{}({symbol})", names.join("::"))
}

/// By the C++ runtime that ROCr has brought, which may be in no scope of ours.
fn demangled(symbol: &[u8]) -> Option<String> {
    static ADDRESS: OnceLock<Option<usize>> = OnceLock::new();
    let find = || in_each_object(|object| object.definition(c"__cxa_demangle")).first().copied();
    let (address, symbol) = ((*ADDRESS.get_or_init(find))?, CString::new(symbol).ok()?);
    // SAFETY: the function has that type, and returns null or a C string from `malloc`. Its
    // library has unique symbols, so it is never unloaded.
    unsafe {
        let demangle: Demangle =
            std::mem::transmute(std::ptr::with_exposed_provenance::<()>(address));
        let text =
            std::ptr::NonNull::new(demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0))?;
        let name = CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned();
        libc::free(text.as_ptr().cast());
        Some(name)
    }
}

/// Without its result, scope, template arguments and parameters.
fn bare_name(signature: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |character: &char| {
        let was_outside = depth == 0;
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    let outside: String = signature.chars().filter(is_outside).collect();
    outside.trim_end().rsplit([' ', ':']).next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_is_the_functions_alone() {
        let signatures = [
            "scale(float*)",
            "void mesh::scale<3, std::pair<a, b> >(float*)",
            "(anonymous namespace)::scale[abi:v1](int) [clone .1]",
            "std::enable_if<true>::type scale<main::{lambda(int)#1}>()",
        ];
        assert_eq!(signatures.map(bare_name), ["scale"; 4]);
    }

    #[test]
    fn a_symbol_that_cannot_be_demangled_still_has_its_function_and_scopes() {
        assert_eq!(
            roughly_demangled("_ZN4meshL5scaleILi3EEEvPDF16_"),
            "mesh::scale(_ZN4meshL5scaleILi3EEEvPDF16_)"
        );
        assert_eq!(roughly_demangled("_Z6narrow4cell"), "narrow(_Z6narrow4cell)");
        assert_eq!(roughly_demangled("_Z99x"), "(_Z99x)");
    }
}
