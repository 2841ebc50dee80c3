//! Finds the arguments of communication in a trace's records, by the names of their fields.

use crate::Event;
use rocprof_record::{
    CommunicationArgs, CommunicationOp, Field, Kind, Op, Operation, Record, Schema, Shape, TextId,
};

/// Returns the operation's field of that name, or else one that always reads as zero.
fn field_or_zero(operation: &Operation, name: &'static str) -> Field {
    let r#type = rocprof_record::FieldType::Number;
    let zero = || Field { name: name.into(), r#type, arg: u8::MAX, shift: 0, bits: 1 };
    operation.field(name).cloned().unwrap_or_else(zero)
}

/// The names of the frequent MPI functions that never begin a collective start with these.
const POINT_TO_POINT: [&str; 8] = [
    "MPI_Send",
    "MPI_Isend",
    "MPI_Recv",
    "MPI_Irecv",
    "MPI_Wait",
    "MPI_Test",
    "MPI_Put",
    "MPI_Get",
];

macro_rules! argument_fields {
    ($($name:ident)*) => {
        /// Says where the records of one operation have their [`CommunicationArgs`].
        pub(super) struct ArgumentFields {
            $(pub(super) $name: Field,)*
            /// The variant of a record that stands for polls which found nothing.
            not_ready: Option<usize>,
            /// Whether a record may begin a collective. The tracer need not unpack the others.
            pub(super) may_be_collective: bool,
        }

        impl ArgumentFields {
            /// Returns `None` if the operation's records do not describe communication.
            pub(super) fn of(operation: &Operation) -> Option<Box<Self>> {
                operation.field("communicator").and(operation.field("operation"))?;
                Some(Box::new(Self {
                    $($name: field_or_zero(operation, stringify!($name)),)*
                    may_be_collective: !POINT_TO_POINT.iter().any(|it| operation.name.starts_with(it)),
                    not_ready: operation.variants.iter().position(|name| name == "not ready"),
                }))
            }
        }
    };
}

argument_fields! {
    communicator sequence bytes rank size operation nonblocking completes sizes_vary peer tag
    datatype dispatch_id call_id
}

impl ArgumentFields {
    /// Returns whether a record stands for calls such as `MPI_Test` that found nothing.
    #[inline]
    pub(super) fn is_poll(&self, record: &Record) -> bool {
        self.not_ready == Some(record.header().variant().into())
    }

    #[inline]
    pub(super) fn operation_of(&self, record: &Record) -> CommunicationOp {
        CommunicationOp::from_number(self.operation.value(record))
    }

    #[inline]
    pub(super) fn read(&self, record: &Record) -> CommunicationArgs {
        let or_none = |field: &Field| if field.is_in(record) { field.signed(record) } else { -1 };
        CommunicationArgs {
            communicator: self.communicator.value(record),
            sequence: self.sequence.value(record),
            bytes: self.bytes.value(record),
            rank: self.rank.value(record) as u32,
            size: self.size.value(record) as u32,
            operation: self.operation_of(record),
            nonblocking: self.nonblocking.value(record) != 0,
            completes: self.completes.value(record) != 0,
            sizes_vary: self.sizes_vary.value(record) != 0,
            peer: or_none(&self.peer) as i32,
            tag: or_none(&self.tag) as i32,
            datatype: TextId(self.datatype.value(record)),
        }
    }
}

/// Says what the records of an operation tell about communication.
#[derive(Default)]
pub(super) enum Meaning {
    #[default]
    Nothing,
    MpiCall(Box<ArgumentFields>),
    RcclCall,
    RcclOperation(Box<ArgumentFields>),
    Kernel {
        agent: Field,
    },
}

/// Holds the [`Meaning`] of each operation of a schema.
#[derive(Default)]
pub(super) struct Meanings(Vec<Meaning>);

impl Meanings {
    /// Kernels get a meaning only if `has_rccl`, since nothing else needs them.
    pub(super) fn of(schema: &Schema, has_rccl: bool) -> Self {
        let mut meanings = Vec::new();
        for operation in &schema.operations {
            let fields = || ArgumentFields::of(operation);
            let meaning = match (operation.kind, operation.shape) {
                (Kind::Mpi, _) => fields().map(Meaning::MpiCall),
                (Kind::Rccl, Shape::Instant) => fields().map(Meaning::RcclOperation),
                (Kind::Rccl, _) => Some(Meaning::RcclCall),
                (Kind::Kernel, Shape::Gpu) if has_rccl => {
                    Some(Meaning::Kernel { agent: field_or_zero(operation, "agent") })
                }
                _ => None,
            };
            if let Some(meaning) = meaning {
                meanings.resize_with(operation.op.0.into(), Meaning::default);
                meanings.push(meaning);
            }
        }
        Self(meanings)
    }

    #[inline(always)]
    pub(super) fn get(&self, op: Op) -> &Meaning {
        self.0.get(usize::from(op.0)).unwrap_or(&Meaning::Nothing)
    }
}

impl Event<'_> {
    /// Returns the event's arguments of communication, if it has any. It looks the fields up each
    /// time, so it suits a few events and not a pass.
    pub fn communication_args(&self) -> Option<CommunicationArgs> {
        Some(ArgumentFields::of(self.operation)?.read(&self.record))
    }
}
