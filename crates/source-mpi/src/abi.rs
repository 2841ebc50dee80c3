//! The constants and layouts by which MPI implementations differ.

use rocprof_os::{Library, Object, in_each_object};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

static ABI: OnceLock<Abi> = OnceLock::new();

/// Names the ABIs that we know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    OpenMpi,
    /// MPICH, and those that share its ABI: Cray MPICH, Intel MPI and MVAPICH.
    Mpich,
    /// The ABI that MPI 5 defines.
    Standard,
}

impl Family {
    /// Recognizes an MPI library by its symbols.
    pub(crate) fn of(library: &Object) -> Option<Self> {
        let defines = |name| library.definition(name).is_some();
        // An implementation's own library may define this function too. The standard fixes the name
        // of the one that has its ABI.
        if library.file_name().starts_with(b"libmpi_abi") && defines(c"PMPI_Abi_get_version") {
            Some(Self::Standard)
        } else if defines(c"MPIR_Dup_fn") {
            Some(Self::Mpich)
        } else {
            (defines(OPEN_MPI_WORLD) || library.uses_any(&[OPEN_MPI_WORLD]))
                .then_some(Self::OpenMpi)
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI's ABI",
            Self::Mpich => "MPICH's ABI",
            Self::Standard => "the standard ABI",
        }
    }
}

const OPEN_MPI_WORLD: &CStr = c"ompi_mpi_comm_world";

/// Holds the facts of one ABI. The constants have MPI's names, without the prefix.
pub(crate) struct Abi {
    pub(crate) family: Family,
    /// The bits of an argument that belong to a handle. A file's handle is always a pointer.
    pub(crate) handle_mask: u64,
    pub(crate) comm_world: u64,
    pub(crate) comm_self: u64,
    pub(crate) comm_null: u64,
    pub(crate) datatype_null: u64,
    /// Where the handles of the predefined datatypes lie.
    pub(crate) predefined_datatypes: [Range<u64>; 2],
    /// Where the handles lie that stand for any request that finished as soon as it began.
    pub(crate) shared_requests: Range<u64>,
    pub(crate) proc_null: i32,
    pub(crate) in_place: u64,
    /// Both `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
    pub(crate) status_ignore: u64,
    pub(crate) status_bytes: u64,
    /// `MPI_CART`, `MPI_GRAPH` and `MPI_DIST_GRAPH`.
    pub(crate) topologies: [i32; 3],
    /// The highest level of thread support at which calls never overlap.
    pub(crate) thread_serialized: i32,
}

const MPICH_FINISHED_REQUESTS: Range<u64> = 0x6c00_0000..0x7000_0000;

impl Abi {
    const MPICH: Self = Self {
        family: Family::Mpich,
        handle_mask: u32::MAX as u64,
        comm_world: 0x4400_0000,
        comm_self: 0x4400_0001,
        comm_null: 0x0400_0000,
        datatype_null: 0x0c00_0000,
        // The second range has the pairs, such as `MPI_DOUBLE_INT`.
        predefined_datatypes: [0x4c00_0000..0x4d00_0000, 0x8c00_0000..0x8c00_0005],
        shared_requests: MPICH_FINISHED_REQUESTS,
        proc_null: -1,
        in_place: u64::MAX,
        status_ignore: 1,
        status_bytes: 20,
        topologies: [2, 1, 3],
        thread_serialized: 2,
    };

    const STANDARD: Self = Self {
        family: Family::Standard,
        handle_mask: u64::MAX,
        comm_world: 0x101,
        comm_self: 0x102,
        comm_null: 0x100,
        datatype_null: 0x200,
        predefined_datatypes: [0x201..0x300, 0..0],
        // The standard leaves this open, and MPICH gives out its own handles.
        shared_requests: MPICH_FINISHED_REQUESTS,
        proc_null: -3,
        in_place: 1,
        status_ignore: 0,
        status_bytes: 32,
        topologies: [211, 212, 213],
        thread_serialized: 2048,
    };

    /// Returns Open MPI's facts. Its predefined handles are the addresses of its variables, and the
    /// executable has a copy of each one that it uses.
    fn open_mpi(library: &Library) -> Option<Self> {
        let words = |range: Range<usize>| range.start as u64..range.end as u64;
        let extent_if = |is_wanted: &dyn Fn(&Object) -> bool| {
            let all = in_each_object(|object| is_wanted(object).then(|| object.extent()));
            let own = all.iter().find(|&extent| *extent == library.extent);
            own.or(all.last()).cloned()
        };
        let executable = extent_if(&|object| object.path.is_empty())?;
        let runtime = extent_if(&|object| object.definition(OPEN_MPI_WORLD).is_some())?;
        let variable = |name: &CStr| {
            let is_ours = |object: &Object| [&executable, &runtime].contains(&&object.extent());
            let found =
                in_each_object(|object| is_ours(object).then(|| object.definition(name))?);
            found.first().map(|&address| address as u64)
        };
        Some(Self {
            family: Family::OpenMpi,
            handle_mask: u64::MAX,
            comm_world: variable(OPEN_MPI_WORLD)?,
            comm_self: variable(c"ompi_mpi_comm_self")?,
            comm_null: variable(c"ompi_mpi_comm_null")?,
            datatype_null: variable(c"ompi_mpi_datatype_null")?,
            predefined_datatypes: [executable.clone(), runtime.clone()].map(words),
            shared_requests: words(runtime.clone()),
            proc_null: -2,
            in_place: 1,
            status_ignore: 0,
            status_bytes: 24,
            topologies: [1, 2, 3],
            thread_serialized: 2,
        })
    }

    pub(crate) fn of(family: Family, library: &Library) -> Option<Self> {
        match family {
            Family::OpenMpi => Self::open_mpi(library),
            Family::Mpich => Some(Self::MPICH),
            Family::Standard => Some(Self::STANDARD),
        }
    }

    /// Makes this the process's ABI. Returns false if it has one already.
    pub(crate) fn adopt(self) -> bool {
        ABI.set(self).is_ok()
    }

    /// Returns the handle in an argument. The high half of an argument of 32 bits is undefined.
    #[inline(always)]
    pub(crate) fn handle(&self, argument: u64) -> u64 {
        argument & self.handle_mask
    }

    /// Returns the size of a handle in memory.
    #[inline(always)]
    pub(crate) fn handle_bytes(&self) -> u64 {
        if self.family == Family::Mpich { 4 } else { 8 }
    }

    /// Returns the handle in one of the program's variables, or zero for a null pointer.
    ///
    /// # Safety
    /// `variable` is null or the address of a handle.
    #[inline(always)]
    pub(crate) unsafe fn handle_at(&self, variable: u64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            if self.family == Family::Mpich { read::<u32>(variable).into() } else { read(variable) }
        }
    }
}

/// Returns the ABI of the library that is wrapped. Only a wrapper may call it.
#[inline(always)]
pub(crate) fn abi() -> &'static Abi {
    // SAFETY: it is set before any wrapper goes in.
    unsafe { ABI.get().unwrap_unchecked() }
}

/// Returns the value that an argument points to. A null pointer, which MPI will refuse, gives zero.
///
/// # Safety
/// `address` is null or that of a `T`.
#[inline(always)]
pub(crate) unsafe fn read<T: Default>(address: u64) -> T {
    let pointer = std::ptr::with_exposed_provenance::<T>(address as usize);
    // SAFETY: the caller's promise.
    if pointer.is_null() { T::default() } else { unsafe { pointer.read_unaligned() } }
}
