//! AQL packets, as 64 bytes whatever their type.

use hsa_sys::*;
use rocprof_record::KernelArgs;

const TYPE_MASK: u16 = 0xff;
const KERNEL_OBJECT_WORD: usize = 4;
const ARGUMENTS_WORD: usize = 5;
pub(crate) const COMPLETION_SIGNAL_WORD: usize = 7;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Packet(pub(crate) [u64; 8]);

impl Packet {
    pub(crate) const INVALID_HEADER: u16 = HSA_PACKET_TYPE_INVALID as u16;
    const IN_ORDER_WITH_FENCES: u64 = (1 << HSA_PACKET_HEADER_BARRIER
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)
        as u64;

    #[inline(always)]
    pub(crate) fn is_valid_header(header: u16) -> bool {
        header & TYPE_MASK != Self::INVALID_HEADER
    }

    /// Replaces the header, and returns the old one.
    #[inline(always)]
    pub(crate) fn replace_header(&mut self, header: u16) -> u16 {
        let old = self.0[0] as u16;
        self.0[0] ^= u64::from(old ^ header);
        old
    }

    #[inline(always)]
    fn has_type(&self, packet_type: hsa_packet_type_t) -> bool {
        self.0[0] as u16 & TYPE_MASK == packet_type as u16
    }

    #[inline(always)]
    fn vendor_format(&self) -> Option<u32> {
        self.has_type(HSA_PACKET_TYPE_VENDOR_SPECIFIC).then(|| u32::from((self.0[0] >> 16) as u8))
    }

    #[inline(always)]
    pub(crate) fn is_kernel(&self) -> bool {
        self.has_type(HSA_PACKET_TYPE_KERNEL_DISPATCH)
            || self.vendor_format() == Some(HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH)
    }

    /// Returns whether it is a vendor's packet that is newer than this release, and so may be a
    /// kernel.
    pub(crate) fn is_unknown(&self) -> bool {
        !self.is_marker()
            && self.vendor_format().is_some_and(|it| it > HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH)
    }

    /// Returns the second and third words of an ordinary dispatch with the grid of this extended
    /// one, which counts clusters of workgroups.
    #[cold]
    fn grid_of_clusters(self) -> [u64; 2] {
        // SAFETY: both are 64 bytes of plain data.
        let it: hsa_amd_ext_kernel_dispatch_packet_t = unsafe { std::mem::transmute(self) };
        let [x, y, z] = [
            (it.cluster_count_x, it.cluster_size_x, it.workgroup_size_x),
            (it.cluster_count_y.into(), it.cluster_size_y, it.workgroup_size_y),
            (it.cluster_count_z.into(), it.cluster_size_z, it.workgroup_size_z),
        ]
        .map(|(clusters, cluster, workgroup)| {
            u64::from(clusters.saturating_mul(u32::from(cluster) * u32::from(workgroup)))
        });
        [u64::from(it.workgroup_size_z) | x << 32, y | z << 32]
    }

    /// Returns the second and third words of a dispatch: the workgroup's depth, and the grid.
    #[inline(always)]
    fn grid_words(&self) -> [u64; 2] {
        if self.has_type(HSA_PACKET_TYPE_KERNEL_DISPATCH) {
            [self.0[1], self.0[2]]
        } else {
            self.grid_of_clusters()
        }
    }

    /// Returns a kernel's grid, in work-items.
    pub(crate) fn grid(&self) -> [u64; 3] {
        let [x, y_and_z] = self.grid_words();
        [x >> 32, y_and_z & 0xffff_ffff, y_and_z >> 32]
    }

    /// Returns the address of a kernel's arguments.
    pub(crate) fn arguments(&self) -> usize {
        self.0[ARGUMENTS_WORD] as usize
    }

    /// Returns those arguments of a kernel's record that its packet has. The others are zero.
    #[inline(always)]
    pub(crate) fn kernel_args(&self) -> KernelArgs {
        let ([workgroup, _, _, segments, ..], [workgroup_and_grid, grid]) =
            (self.0, self.grid_words());
        KernelArgs {
            workgroup_x: (workgroup >> 32) as u16,
            workgroup_y: (workgroup >> 48) as u16,
            workgroup_z: workgroup_and_grid as u16,
            grid_x: (workgroup_and_grid >> 32) as u32,
            grid_y: grid as u32,
            grid_z: (grid >> 32) as u32,
            scratch_bytes: segments as u32,
            lds_bytes: (segments >> 32) as u32,
            ..KernelArgs::default()
        }
    }

    #[inline(always)]
    pub(crate) fn kernel_object(&self) -> u64 {
        self.0[KERNEL_OBJECT_WORD]
    }

    #[inline(always)]
    pub(crate) fn completion_signal(&self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0[COMPLETION_SIGNAL_WORD] }
    }

    #[inline(always)]
    pub(crate) fn with_completion_signal(mut self, signal: hsa_signal_t) -> Self {
        self.0[COMPLETION_SIGNAL_WORD] = signal.handle;
        self
    }

    /// Returns a packet that waits for those before it and for `awaited`, and then lowers
    /// `completed`.
    pub(crate) fn barrier(awaited: Option<hsa_signal_t>, completed: Option<hsa_signal_t>) -> Self {
        let header = u64::from(HSA_PACKET_TYPE_BARRIER_AND) | Self::IN_ORDER_WITH_FENCES;
        let [awaited, completed] =
            [awaited, completed].map(|it| it.map_or(0, |signal| signal.handle));
        Self([header, awaited, 0, 0, 0, 0, 0, completed])
    }

    /// Returns one of aqlprofile's packets, with a header that makes it wait for the packets before
    /// it.
    pub(crate) fn vendors(mut words: [u64; 8]) -> Self {
        words[0] = words[0] & !0xffff | u64::from(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
        Self(words).after_earlier_packets().with_completion_signal(hsa_signal_t { handle: 0 })
    }

    pub(crate) fn after_earlier_packets(mut self) -> Self {
        self.0[0] |= 1 << HSA_PACKET_HEADER_BARRIER;
        self
    }

    /// Returns a marker packet, for which an intercept queue calls back instead of passing it on.
    pub(crate) fn marker(callback: amd_intercept_marker_handler, data: u64) -> Self {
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
    pub(crate) fn is_marker(&self) -> bool {
        self.vendor_format() == Some(AMD_AQL_FORMAT_INTERCEPT_MARKER)
    }

    /// Does for another tool's marker what the intercept queue would have done.
    #[inline(always)]
    pub(crate) fn call_marker(self, queue: *mut hsa_queue_t, next_index: u64) {
        // SAFETY: it is a marker, and its callback is its maker's own.
        unsafe {
            let marker: amd_aql_intercept_marker_t = std::mem::transmute(self);
            if let Some(callback) = marker.callback {
                callback(&marker, queue, next_index);
            }
        }
    }
}
