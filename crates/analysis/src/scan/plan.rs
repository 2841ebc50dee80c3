//! Works out once, from a process's schema, what each operation means for the analysis.

use crate::Section;
use crate::launches::LaunchRole;
use crate::rows::Site;
use rocprof_record::{Field, Header, Kind, Operation, Record, Schema, Shape};
use rocprof_trace::Event;

#[derive(Clone, Copy, Default)]
pub(crate) enum Role<'a> {
    #[default]
    Plain,
    Range,
    Kernel {
        agent: &'a Field,
        /// The bytes of a kernel that copies. Older traces lack the field.
        bytes: Option<&'a Field>,
    },
    Copy {
        agents: [&'a Field; 2],
        bytes: &'a Field,
    },
    /// An allocation or a free.
    Memory,
    Mpi,
    /// A thread's part in a region.
    Member {
        region: &'a Operation,
        team_size: &'a Field,
        thread_index: &'a Field,
    },
    Region,
    Masked,
    Task,
    Wait {
        /// A bit for each variant that is a barrier.
        barriers: u64,
    },
    Acquire {
        lock: &'a Field,
    },
    Release {
        lock: &'a Field,
    },
}

impl<'a> Role<'a> {
    fn of(operation: &'a Operation, schema: &'a Schema) -> Option<Self> {
        let field = |name| operation.field(name);
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Marker, Shape::Span, _) => Self::Range,
            (Kind::Kernel, Shape::Gpu, _) => {
                Self::Kernel { agent: field("agent")?, bytes: field("bytes") }
            }
            (Kind::Copy, Shape::Gpu, _) => Self::Copy {
                agents: [field("src_agent")?, field("dst_agent")?],
                bytes: field("bytes")?,
            },
            (.., "omp_implicit_task") => Self::Member {
                region: schema.operations.iter().find(|other| other.name == "omp_parallel")?,
                team_size: field("team_size")?,
                thread_index: field("thread_index")?,
            },
            (Kind::Memory, ..) => Self::Memory,
            (Kind::Mpi, ..) => Self::Mpi,
            (.., "omp_parallel") => Self::Region,
            (.., "omp_masked") => Self::Masked,
            (.., "omp_task") => Self::Task,
            (.., "omp_sync_region_wait") => {
                let variants = (0..u64::BITS).zip(&operation.variants);
                let barriers = variants.filter(|(_, name)| name.starts_with("barrier"));
                Self::Wait { barriers: barriers.map(|(variant, _)| 1 << variant).sum() }
            }
            (.., "omp_mutex_acquire") => Self::Acquire { lock: field("wait_id")? },
            (.., "omp_mutex_released") => Self::Release { lock: field("wait_id")? },
            _ => return None,
        })
    }
}

#[inline(always)]
pub(crate) fn is_barrier(barriers: u64, record: &Record) -> bool {
    barriers.unbounded_shr(record.header().variant().into()) & 1 != 0
}

/// Returns whether an event is a copy or a fill, by a copy engine or by a kernel of HIP's.
#[inline(always)]
pub(crate) fn is_copy(Event { operation, record, .. }: &Event) -> bool {
    operation.kind == Kind::Copy || operation.copy_by_kernel(record.header().variant()).is_some()
}

/// Holds what the analysis does with the records of one operation.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScanPlan<'a> {
    pub(crate) role: Role<'a>,
    pub(crate) step: LaunchRole<'a>,
    /// The field that says how far the library moved GPU work back in time.
    pub(crate) shifted: Option<&'a Field>,
    pub(crate) stream: Option<&'a Field>,
    /// The field of the stack, if the records are summed by their source lines.
    pub(crate) stack: Option<&'a Field>,
    pub(crate) section: Option<Section>,
    /// Whether the time that GPUs are starved in such a span is listed under its name.
    pub(crate) explains_idle_time: bool,
    has_site: bool,
}

impl ScanPlan<'_> {
    /// Returns a record's site, or `None` if such records have no row.
    #[inline(always)]
    pub(crate) fn site<'a>(&self, operation: &'a Operation, record: &Record) -> Option<Site<'a>> {
        self.site_of(operation, record.header().variant(), record.arg(0))
    }

    #[inline(always)]
    pub(crate) fn site_of<'a>(
        &self,
        operation: &'a Operation,
        variant: u8,
        first_arg: u64,
    ) -> Option<Site<'a>> {
        let site = if self.has_site { first_arg } else { 0 };
        let section = match operation.copy_by_kernel(variant) {
            Some(_) => Section::Copies,
            None => self.section?,
        };
        Some(Site { operation, section, variant, site })
    }
}

pub(crate) struct ScanPlans<'a>(Vec<ScanPlan<'a>>);

impl<'a> ScanPlans<'a> {
    pub(crate) fn new(schema: &'a Schema) -> Self {
        let mut plans = vec![ScanPlan::default(); Header::MAX_OPS];
        // A trace describes such a function only if the program has called it.
        let has_own_calls = schema.operations.iter().any(|it| it.kind.has_call_arguments());
        let explains_idle_time = |section| match section {
            Section::Ranges | Section::Targets | Section::Regions => true,
            // The calls with which a runtime does its work are not what the program did.
            Section::Calls(api) => !(api.info().is_internal && has_own_calls),
            _ => false,
        };
        // An allocation has the stack of the call around it, which has its time too.
        let has_own_line = |operation: &Operation| match operation.shape {
            Shape::Span => operation.kind != Kind::Memory || !has_own_calls,
            shape => shape == Shape::Gpu,
        };
        for operation in &schema.operations {
            let Some(plan) = plans.get_mut(usize::from(operation.op.0)) else { continue };
            *plan = ScanPlan {
                role: Role::of(operation, schema).unwrap_or_default(),
                shifted: operation.field("shifted_ns"),
                stream: operation.field("stream"),
                stack: operation.stack().filter(|_| has_own_line(operation)),
                step: LaunchRole::of(operation),
                section: Section::of(operation),
                explains_idle_time: operation.shape == Shape::Span
                    && Section::of(operation).is_some_and(explains_idle_time),
                has_site: operation.site().is_some(),
            };
        }
        Self(plans)
    }

    #[inline(always)]
    pub(crate) fn of(&self, operation: &Operation) -> &ScanPlan<'a> {
        &self.0[usize::from(operation.op.0) % Header::MAX_OPS]
    }
}
