//! The names that compilers give to the code that they move out of a function for OpenMP.

/// The starts of the suffixes that compilers append to the enclosing function's symbol: flang,
/// clang, GCC, Intel's, Cray's, and clang twice more in a target region.
const OUTLINED: [&str; 7] =
    ["..omp_par", ".omp_", "._omp_", ".DIR.OMP.", "_cray$mt$", "_omp_outlined", "_debug__"];

/// The kernel of a target region: `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
#[derive(Debug, PartialEq)]
pub(crate) struct TargetRegion<'a> {
    pub(crate) function: &'a str,
    pub(crate) line: u32,
    /// How many regions come before it on that line, as in a macro.
    pub(crate) earlier: u32,
}

impl<'a> TargetRegion<'a> {
    pub(crate) fn of(symbol: &'a str) -> Option<Self> {
        let mut parts = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_');
        let (function, position) = parts.nth(2)?.rsplit_once("_l")?;
        let (line, earlier) = position.split_once('_').unwrap_or((position, "0"));
        Some(Self { function, line: line.parse().ok()?, earlier: earlier.parse().ok()? })
    }
}

/// Returns the symbol of the function in which the user wrote this code, or `None` if the symbol
/// does not contain it, as with `.omp_task_entry.`.
pub(crate) fn enclosing_function(symbol: &str) -> Option<&str> {
    // Intel's classic compilers write `L_FUNCTION_LINE__par_region0_2.0`.
    if let Some((function_and_line, _)) =
        symbol.strip_prefix("L_").and_then(|it| it.rsplit_once("__par_"))
    {
        return Some(function_and_line.rsplit_once('_')?.0);
    }
    let is_target = symbol.starts_with("__omp_offloading_");
    // A suffix without a dot or a dollar sign could be part of a name that the user chose.
    let marks = OUTLINED.into_iter().filter(|mark| is_target || mark.contains(['.', '$']));
    let name = &symbol[..marks.filter_map(|mark| symbol.find(mark)).min().unwrap_or(symbol.len())];
    let name = TargetRegion::of(name).map_or(name, |region| region.function);
    Some(name).filter(|name| !name.is_empty() && !name.starts_with("__omp_outlined"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outlined_code_belongs_to_the_function_that_it_came_from() {
        for (symbol, function) in [
            ("solve.omp_outlined_debug__.3", Some("solve")),
            ("_Z5solvev._omp_fn.0", Some("_Z5solvev")),
            ("_QQmain..omp_par", Some("_QQmain")),
            ("__omp_offloading_fe00_1a2b_run_loop_l12_debug___omp_outlined", Some("run_loop")),
            ("print_debug__", Some("print_debug__")),
            (".omp_task_entry..7", None),
            (".omp_outlined.", None),
        ] {
            assert_eq!(enclosing_function(symbol), function);
        }
    }
}
