//! The arguments of kernels, copies and graph launches, as structures.
//!
//! One declaration gives both a structure and the fields that the [`Schema`](crate::Schema) has for
//! it, so no bit position is written by hand. The structures have this release's layout, and are for
//! records that this process has made. A reader of a stored trace finds fields through its schema.

use crate::column::{Column, Position, Word};
use crate::{CorrelationId, FieldType, StackId, TextId, Ticks};

/// Declares a structure. Each field has its Rust type, its [`FieldType`] and its width in bits. The
/// fields after `at_end` are added when the work ends, and only if they are needed.
macro_rules! packed_args {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$field_doc:meta])* $field:ident: $rust:ty = $type:ident $bits:literal,)* }
        at_end $at_end:expr
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $rust,)*
        }

        impl $name {
            const AT_START: &[Column] = &[$((stringify!($field), FieldType::$type, $bits),)*];
            pub(crate) const COLUMNS: &[Column] =
                &concat::<{ Self::AT_START.len() + $at_end.len() }>(Self::AT_START, &$at_end);

            /// The number of arguments with which the record is opened.
            pub const WORDS: usize = Position::nth(Self::AT_START, Self::AT_START.len() - 1).arg + 1;

            /// Returns the index of the argument that holds a field. Call it in a constant, so that
            /// a wrong name does not compile.
            pub const fn arg_of(field: &str) -> usize {
                Position::named(Self::COLUMNS, field).arg
            }

            /// Returns the record's arguments. A value that is too wide loses its high bits.
            #[inline(always)]
            pub fn pack(&self) -> [u64; Self::WORDS] {
                let mut args = [0; Self::WORDS];
                $(const { Position::named(Self::COLUMNS, stringify!($field)) }
                    .insert(&mut args, self.$field.to_word());)*
                args
            }

            /// Reads a record's arguments. A field that they lack is zero.
            #[inline(always)]
            pub fn unpack(args: &[u64]) -> Self {
                Self {$(
                    $field: Word::from_word(
                        const { Position::named(Self::COLUMNS, stringify!($field)) }.extract(args),
                    ),
                )*}
            }
        }
    };
}

pub(crate) use packed_args;

/// How far the times of GPU work were moved back, because the runtime's estimate of the GPU's clock
/// put them in the future. Only a record that was moved has this argument.
const SHIFTED: Column = ("shifted_ns", FieldType::Serial, 64);
/// What a kernel of HIP's own has copied or filled. An ordinary kernel has none.
const MOVED_BYTES: Column = ("bytes", FieldType::Serial, 62);
const PINNED: Column = ("pinned", FieldType::Serial, 1);
const PAGEABLE: Column = ("pageable", FieldType::Serial, 1);

/// Describes the host's end of a copy to or from a GPU. Both are false if that is not known.
#[derive(Clone, Copy, Default)]
pub struct HostMemory {
    /// Whether the GPU could reach the memory as it was.
    pub pinned: bool,
    /// Whether the runtime had to pin the memory, or to pass it through a buffer.
    pub pageable: bool,
}

impl HostMemory {
    /// Returns the argument with which the record of a kernel that copies or fills ends.
    pub fn with_bytes(self, bytes: u64) -> u64 {
        const COLUMNS: &[Column] = &[MOVED_BYTES, PINNED, PAGEABLE];
        let mut word = [0];
        const { Position::nth(COLUMNS, 0) }.insert(&mut word, bytes);
        const { Position::nth(COLUMNS, 1) }.insert(&mut word, self.pinned.into());
        const { Position::nth(COLUMNS, 2) }.insert(&mut word, self.pageable.into());
        word[0]
    }
}

packed_args! {
    /// Holds the arguments of a kernel's record. No GPU accepts a dispatch whose sizes would not fit.
    KernelArgs {
        /// The kernel's symbol, or the name that a client has given it.
        kernel: TextId = Name 64,
        /// The dispatch's number in its process, from 1.
        dispatch_id: u64 = Number 64,
        /// When the packet was submitted.
        launched: Ticks = Ticks 64,
        /// The ID of the innermost range that was open at the launch.
        range_id: CorrelationId = Id 64,
        /// The text of that range.
        range: TextId = Text 64,
        /// The ID of the kernel's [`KernelSymbol`](crate::definition::KernelSymbol).
        kernel_id: u32 = Number 32,
        /// The index of the GPU's [`Agent`](crate::definition::Agent).
        agent: u32 = Number 8,
        /// The ID of the HSA queue.
        queue: u32 = Number 24,
        /// The number of the HIP stream, or zero.
        stream: u32 = Number 32,
        /// The workgroup's width, in work-items.
        workgroup_x: u16 = Number 16,
        /// The workgroup's height.
        workgroup_y: u16 = Number 16,
        /// The workgroup's depth.
        workgroup_z: u16 = Number 11,
        /// Its place among the kernels and copies of one launch of its graph, from 1, or zero.
        graph_node: u32 = Serial 21,
        /// The grid's width, in work-items.
        grid_x: u32 = Number 32,
        /// The grid's height.
        grid_y: u32 = Number 32,
        /// The grid's depth.
        grid_z: u32 = Number 32,
        /// The private segment of each work-item.
        scratch_bytes: u32 = Number 22,
        /// The group segment of each workgroup.
        lds_bytes: u32 = Number 20,
        /// The number of the HIP graph, or zero.
        graph: u32 = Serial 22,
        /// The stack of the launch, or for a graph's kernel that of its capture.
        stack: StackId = Stack 64,
    }
    at_end [MOVED_BYTES, PINNED, PAGEABLE, SHIFTED]
}

packed_args! {
    /// Holds the arguments of a copy's record.
    CopyArgs {
        /// The index of the [`Agent`](crate::definition::Agent) that owns the source.
        src_agent: u32 = Number 32,
        /// The index of the agent that owns the destination.
        dst_agent: u32 = Number 32,
        /// The copy's number in its process, from 1.
        copy_id: u64 = Number 64,
        /// When the copy was submitted.
        launched: Ticks = Ticks 64,
        /// The ID of the innermost range that was open then.
        range_id: CorrelationId = Id 64,
        /// The text of that range.
        range: TextId = Text 64,
        /// The size of the copy.
        bytes: u64 = Number 64,
        /// The source's address.
        src: u64 = Hex 64,
        /// The destination's address.
        dst: u64 = Hex 64,
        /// See [`HostMemory::pinned`].
        pinned: bool = Serial 1,
        /// See [`HostMemory::pageable`].
        pageable: bool = Serial 1,
        /// The number of the HIP stream, or zero.
        stream: u32 = Number 32,
        /// The number of the HIP graph, or zero.
        graph: u32 = Serial 22,
        /// Its place among the kernels and copies of one launch of its graph, from 1, or zero.
        graph_node: u32 = Serial 21,
        /// The stack from which the copy was submitted.
        stack: StackId = Stack 64,
    }
    at_end [SHIFTED]
}

packed_args! {
    /// Holds the arguments of the record of a graph's launch.
    GraphLaunchArgs {
        /// The number of the HIP graph.
        graph: u32 = Serial 32,
        /// The number of the HIP stream, or zero.
        stream: u32 = Number 32,
        /// The number of kernels that the launch submitted.
        kernels: u64 = Number 64,
    }
    // A further argument has the index of the GPU, if the launch was seen to use one.
    at_end [("agent", FieldType::Number, 64)]
}

pub(crate) const fn concat<const N: usize>(first: &[Column], second: &[Column]) -> [Column; N] {
    let mut all = [first[0]; N];
    let (head, tail) = all.split_at_mut(first.len());
    head.copy_from_slice(first);
    tail.copy_from_slice(second);
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::ARGS;
    use crate::{Op, Record, Schema};

    fn field(op: Op, args: &[u64], name: &str) -> u64 {
        let schema = Schema::current();
        schema.get(op).unwrap().field(name).unwrap().value(&Record::from_parts(&[0; ARGS], args))
    }

    #[test]
    fn a_reader_finds_packed_values_through_the_schema() {
        let kernel = KernelArgs { queue: 7, grid_z: 9, lds_bytes: 4096, ..KernelArgs::default() };
        let names = ["agent", "queue", "grid_z", "lds_bytes", "bytes"];
        assert_eq!(names.map(|name| field(Op::KERNEL, &kernel.pack(), name)), [0, 7, 9, 4096, 0]);
        assert_eq!(KernelArgs::unpack(&kernel.pack()), kernel);

        let copy = CopyArgs { dst_agent: 2, bytes: 1 << 40, graph: 5, ..CopyArgs::default() };
        let names = ["src_agent", "dst_agent", "bytes", "graph"];
        let values = names.map(|name| field(Op::COPY_HOST_TO_DEVICE, &copy.pack(), name));
        assert_eq!(values, [0, 2, 1 << 40, 5]);
        assert_eq!(CopyArgs::unpack(&copy.pack()), copy);
    }

    #[test]
    fn a_value_that_is_too_wide_leaves_its_neighbours_alone() {
        let wide = KernelArgs { agent: u32::MAX, scratch_bytes: u32::MAX, ..KernelArgs::default() };
        let cut = KernelArgs { agent: 255, scratch_bytes: (1 << 22) - 1, ..KernelArgs::default() };
        assert_eq!(KernelArgs::unpack(&wide.pack()), cut);
    }
}
