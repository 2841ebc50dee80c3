//! AQL packets, as 64 bytes whatever their type.

use hsa_sys::*;
use rocprof_core::Origin;

const TYPE_MASK: u16 = 0xff;
const KERNEL_OBJECT_WORD: usize = 4;
const COMPLETION_SIGNAL_WORD: usize = 7;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Packet(pub(super) [u64; 8]);

impl Packet {
    pub(super) const INVALID_HEADER: u16 = HSA_PACKET_TYPE_INVALID as u16;
    const IN_ORDER_WITH_FENCES: u64 = (1 << HSA_PACKET_HEADER_BARRIER
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)
        as u64;

    #[inline(always)]
    pub(super) fn is_valid_header(header: u16) -> bool {
        header & TYPE_MASK != Self::INVALID_HEADER
    }

    /// Returns the old one.
    #[inline(always)]
    pub(super) fn replace_header(&mut self, header: u16) -> u16 {
        let old = self.0[0] as u16;
        self.0[0] ^= u64::from(old ^ header);
        old
    }

    #[inline(always)]
    fn has_type(&self, packet_type: hsa_packet_type_t) -> bool {
        self.0[0] as u16 & TYPE_MASK == packet_type as u16
    }

    #[inline(always)]
    pub(super) fn is_kernel(&self) -> bool {
        self.has_type(HSA_PACKET_TYPE_KERNEL_DISPATCH)
    }

    /// The last four arguments of its kernel's record.
    #[inline(always)]
    pub(super) fn shape_from(&self, origin: Origin) -> [u64; 4] {
        let [workgroup, workgroup_and_grid, grid, segments, ..] = self.0;
        let low = |value: u64, bits: u32| value & ((1 << bits) - 1);
        [
            workgroup >> 32 << 32 | u64::from(origin.stream),
            workgroup_and_grid & !0xffff_f800 | low(origin.graph_node.into(), 21) << 11,
            grid,
            low(segments, 22) | low(segments >> 32, 20) << 22 | u64::from(origin.graph) << 42,
        ]
    }

    #[inline(always)]
    pub(super) fn kernel_object(&self) -> u64 {
        self.0[KERNEL_OBJECT_WORD]
    }

    #[inline(always)]
    pub(super) fn completion_signal(&self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0[COMPLETION_SIGNAL_WORD] }
    }

    #[inline(always)]
    pub(super) fn with_completion_signal(mut self, signal: hsa_signal_t) -> Self {
        self.0[COMPLETION_SIGNAL_WORD] = signal.handle;
        self
    }

    /// A barrier that completes this kernel's signal once it is over, with the same fences.
    #[inline(always)]
    pub(super) fn completing_barrier(&self) -> Self {
        let fences = self.0[0] as u16 & !TYPE_MASK;
        let header = fences | HSA_PACKET_TYPE_BARRIER_AND as u16 | 1 << HSA_PACKET_HEADER_BARRIER;
        Self([header.into(), 0, 0, 0, 0, 0, 0, 0]).with_completion_signal(self.completion_signal())
    }

    /// Waits for the packets before it and for a signal to be zero, and then takes one from another.
    pub(super) fn barrier(awaited: Option<hsa_signal_t>, completed: Option<hsa_signal_t>) -> Self {
        let header = u64::from(HSA_PACKET_TYPE_BARRIER_AND) | Self::IN_ORDER_WITH_FENCES;
        let [awaited, completed] =
            [awaited, completed].map(|it| it.map_or(0, |signal| signal.handle));
        Self([header, awaited, 0, 0, 0, 0, 0, completed])
    }

    pub(super) fn vendors(mut words: [u64; 8]) -> Self {
        words[0] = words[0] & !0xffff | u64::from(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
        Self(words).after_earlier_packets().with_completion_signal(hsa_signal_t { handle: 0 })
    }

    pub(super) fn after_earlier_packets(mut self) -> Self {
        self.0[0] |= 1 << HSA_PACKET_HEADER_BARRIER;
        self
    }

    /// A packet for the intercept queue itself, which calls back instead of passing it on.
    pub(super) fn marker(callback: amd_intercept_marker_handler, data: u64) -> Self {
        let marker = amd_aql_intercept_marker_t {
            header: HSA_PACKET_TYPE_VENDOR_SPECIFIC as u16,
            format: AMD_AQL_FORMAT_INTERCEPT_MARKER as u8,
            reserved: [0; 5],
            callback,
            user_data: [data, 0, 0, 0, 0, 0],
        };
        // SAFETY: both are 64 bytes with no padding.
        unsafe { std::mem::transmute(marker) }
    }

    #[inline(always)]
    pub(super) fn is_marker(&self) -> bool {
        let format = u32::from((self.0[0] >> 16) as u8);
        self.has_type(HSA_PACKET_TYPE_VENDOR_SPECIFIC) && format == AMD_AQL_FORMAT_INTERCEPT_MARKER
    }

    /// Does for another tool's marker what the intercept queue would have done.
    #[inline(always)]
    pub(super) fn call_marker(self, queue: *mut hsa_queue_t, next_index: u64) {
        // SAFETY: it is a marker, and its callback is its maker's own.
        unsafe {
            let marker: amd_aql_intercept_marker_t = std::mem::transmute(self);
            marker.callback.inspect(|callback| callback(&marker, queue, next_index));
        }
    }
}
