//! Demangles the names that Fortran compilers give to procedures. A procedure's scopes are joined
//! as in a debugger: `module::host::procedure`.

/// The name of a main program, whose symbol does not have the one that its author gave it.
const MAIN_PROGRAM: &str = "MAIN";

/// Returns a procedure's scopes from the outermost, with its own name last. Returns `None` for a
/// symbol that is not surely Fortran's, such as `solve_`.
pub(crate) fn scopes(symbol: &str) -> Option<Vec<&str>> {
    if matches!(symbol, "MAIN__" | "_QQmain") {
        return Some(vec![MAIN_PROGRAM]);
    }
    let compilers = [of_gfortran, of_flang, of_cray, of_intel];
    let are_names = |scopes: &Vec<&str>| scopes.iter().all(|name| is_name(name));
    compilers.into_iter().find_map(|compiler| compiler(symbol).filter(are_names))
}

/// Returns whether a text is a Fortran name, which all of these compilers write in lower case.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    text == MAIN_PROGRAM
        || text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.bytes().all(is_allowed)
}

/// Parses `__MODULE_MOD_PROCEDURE`. A submodule follows its module after a dot, and so does the
/// suffix of a procedure's optimized copy.
fn of_gfortran(symbol: &str) -> Option<Vec<&str>> {
    let (modules, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(modules.split('.').chain(procedure.split('.').next()).collect())
}

/// Parses `_Q`, followed by names that each come after a capital: `M` for a module, `S` for a
/// submodule, `F` for a host and `P` for the procedure. A main program is a host with no name.
fn of_flang(symbol: &str) -> Option<Vec<&str>> {
    let tagged = symbol.strip_prefix("_Q")?.split('.').next()?;
    let (hosts, procedure) = tagged.split_once('P')?;
    let mut hosts = hosts.split(['M', 'S', 'F']);
    hosts.next().filter(|before_first| before_first.is_empty())?;
    let hosts = hosts.map(|name| if name.is_empty() { MAIN_PROGRAM } else { name });
    Some(hosts.chain([procedure]).collect())
}

/// Parses `PROCEDURE$MODULE_`, which has the innermost scope first.
fn of_cray(symbol: &str) -> Option<Vec<&str>> {
    symbol.contains('$').then_some(symbol.strip_suffix('_')?.rsplit('$').collect())
}

/// Parses `MODULE_mp_PROCEDURE_`. An internal procedure follows its host after `_IP_`.
fn of_intel(symbol: &str) -> Option<Vec<&str>> {
    let name = symbol.strip_suffix('_')?;
    let in_module = name.split_once("_mp_").or_else(|| name.split_once("_MP_"));
    let (module, procedures) = in_module.unzip();
    let scopes = Vec::from_iter(module.into_iter().chain(procedures.unwrap_or(name).split("_IP_")));
    (scopes.len() > 1).then_some(scopes)
}

/// A kernel that Cray's compiler has made of an OpenMP or OpenACC region: `PROCEDURE$ck_LLINE_N`.
pub(crate) struct CrayKernel<'a> {
    /// The symbol of the procedure that has the region.
    pub(crate) procedure: &'a str,
    pub(crate) line: u32,
    /// The number that the compiler gave the kernel.
    pub(crate) number: u32,
}

impl<'a> CrayKernel<'a> {
    pub(crate) fn of(symbol: &'a str) -> Option<Self> {
        let (procedure, position) = symbol.split_once("$ck_L")?;
        let mut numbers = position.split('_').map(|number| number.parse().ok());
        Some(Self { procedure, line: numbers.next()??, number: numbers.next()?? })
    }
}

#[cfg(test)]
mod tests {
    use crate::KernelNames::*;
    use crate::{function_name, kernel_name};

    #[test]
    fn each_compilers_procedures_and_outlined_regions_have_their_authors_names() {
        for (symbol, name) in [
            ("__solver_MOD_sweep", "solver::sweep"),
            ("__solver_MOD_sweep._omp_fn.0", "solver::sweep"),
            ("__solver.inner_MOD_sweep.constprop.0", "solver::inner::sweep"),
            ("MAIN__._omp_fn.1", "MAIN"),
            ("_QMsolverPsweep..omp_par.2", "solver::sweep"),
            ("_QMsolverSinnerFsweepPrelax", "solver::inner::sweep::relax"),
            ("_QFPrelax", "MAIN::relax"),
            ("_QPsweep", "sweep"),
            ("_QQmain..omp_par", "MAIN"),
            ("sweep$solver_", "solver::sweep"),
            ("sweep$solver__cray$mt$p0001", "solver::sweep"),
            ("solver_mp_sweep_", "solver::sweep"),
            ("solver_mp_sweep_.DIR.OMP.PARALLEL.LOOP.2.split78", "solver::sweep"),
            ("L_solver_mp_sweep__21__par_loop0_2.0", "solver::sweep"),
            ("sweep_IP_relax_", "sweep::relax"),
        ] {
            assert_eq!(function_name(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn fortran_kernels_are_named_in_full_or_truncated() {
        for (symbol, scope, name) in [
            (
                "__omp_offloading_fd00_2c__QMsolverPsweep_l12",
                "solver::",
                "sweep [omp target, line 12]",
            ),
            ("sweep$solver_$ck_L20_1_cce$noloop$form", "solver::", "sweep [offload, line 20 #1]"),
            ("axpy_$ck_L32_2", "", "axpy [offload, line 32 #2]"),
        ] {
            let names = [Full, Truncated, Mangled].map(|style| kernel_name(symbol, style));
            assert_eq!(names, [&format!("{scope}{name}"), name, symbol]);
        }
    }

    #[test]
    fn a_name_that_may_be_of_another_language_stays_as_it_is() {
        for symbol in
            ["sweep_", "gemm_mp_tile", "Gemm_mp_tile_", "_QuickPass", "__A_MOD_b", "a$", "$_"]
        {
            assert_eq!([Full, Truncated].map(|style| kernel_name(symbol, style)), [symbol; 2]);
        }
    }
}
