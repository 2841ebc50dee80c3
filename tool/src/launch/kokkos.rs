//! Has Kokkos load our connector, which turns its loops and regions into ranges.

use super::program::{Program, find_library};
use super::request::Request;
use crate::warn;
use rocprof_settings::Variables;

const CONNECTOR: &str = "librocprof_rs_kokkos.so";
const TOOLS: &str = "KOKKOS_TOOLS_LIBS";
/// The variable's earlier name. Kokkos aborts if both are set and differ.
const OLDER_TOOLS: &str = "KOKKOS_PROFILE_LIBRARY";

/// Names the connector in the program's environment, if `--kokkos-trace` asks for it.
pub fn connect(request: &Request, program: &mut Program, is_verbose: bool) -> Result<(), String> {
    if !request.traces_kokkos {
        return Ok(());
    }
    let connector = find_library()?.with_file_name(CONNECTOR);
    if !connector.is_file() {
        return Err(format!("--kokkos-trace needs {}, which is missing", connector.display()));
    }
    for variable in [TOOLS, OLDER_TOOLS] {
        let other = request.get(variable);
        if variable == TOOLS || other.is_some() {
            program.set(variable, &connector);
        }
        if let Some(other) = other.filter(|other| is_verbose && *other != connector) {
            let other = other.display();
            warn(format_args!(
                "Kokkos loads one tool, so --kokkos-trace replaces {variable}={other}"
            ));
        }
    }
    Ok(())
}
