//! Recognizes libomp's hidden helper team, which runs `nowait` target regions.
//!
//! The team is a parallel region that libomp begins for itself, and that lasts until the program
//! ends. Its primary thread sleeps in a masked construct, and the others in the region's barrier.
//! None of that is the program's work or the program's waiting.
//!
//! A region of the program's own can have an address in libomp too, through a tail call. A masked
//! construct cannot, since the code after the call tests its result. So that marks the team.

/// Returns whether the row of this name is of a construct that libomp itself began.
pub(crate) fn is_in_runtime(row_name: &str) -> bool {
    [" at libomp.", " at libomp-", " at libiomp5.", " in __kmp_hidden_helper"]
        .iter()
        .any(|place| row_name.contains(place))
}
