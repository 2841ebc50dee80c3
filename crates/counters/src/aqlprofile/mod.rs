//! Calls AMD's aqlprofile, which knows each GPU's counter registers and builds the packets that
//! start, read and stop them. It is opened at run time, and needs neither a GPU nor `hsa_init`.
//!
//! We call it only to prepare. It reports once where each sample will be written, so reading a
//! dispatch's values is a plain copy, which is still safe after its destructors have run.

mod enabling;
mod library;
mod packets;

pub use packets::{Memory, Packet, Packets};

use crate::{Block, Coordinates, Dimension, Error, Gpu, Shape};
use library::{AgentInfo, Event, Library, Profile, SUCCESS};
use rocprof_topology::Node;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

#[rustfmt::skip]
const BLOCKS: [&CStr; 17] = [
    c"CPC", c"CPF", c"GCEA", c"GDS", c"GL1A", c"GL1C", c"GL2A", c"GL2C", c"GRBM", c"SPI", c"SQ",
    c"SX", c"TA", c"TCA", c"TCC", c"TCP", c"TD",
];
const DIMENSIONS: [(&CStr, Dimension); 6] = [
    (c"XCD", Dimension::Xcc),
    (c"AID", Dimension::Aid),
    (c"SE", Dimension::ShaderEngine),
    (c"SA", Dimension::ShaderArray),
    (c"WGP", Dimension::Wgp),
    (c"INSTANCE", Dimension::Instance),
];

/// A GPU that has been registered with aqlprofile.
pub struct Agent {
    /// The GPU, with the blocks that aqlprofile reports.
    pub gpu: Gpu,
    handle: u64,
    block_ids: BTreeMap<String, u32>,
}

/// Returns a node's GPU, with the blocks that we know without aqlprofile.
pub fn gpu_of(node: &Node) -> Gpu {
    Gpu::new(&node.architecture(), node.properties.0.clone())
}

/// Returns the GPU with aqlprofile's blocks, if that library is there and knows the GPU.
pub fn best_known(gpu: Gpu) -> Gpu {
    Agent::register(&gpu).map_or(gpu, |agent| agent.gpu)
}

impl Agent {
    /// Registers a GPU with aqlprofile, and asks for its blocks.
    pub fn register(gpu: &Gpu) -> Result<Self, Error> {
        let library = Library::lock()?;
        let unknown = || format!("aqlprofile cannot count on {}", gpu.architecture);
        let name = CString::new(&*gpu.architecture).map_err(|_| unknown())?;
        let arrays = gpu.property("simd_arrays_per_engine");
        let counts = [gpu.xccs(), gpu.shader_engines(), gpu.compute_units(), arrays];
        // aqlprofile divides by these numbers.
        if counts.contains(&0) {
            return Err(unknown());
        }
        let info = AgentInfo {
            architecture: name.as_ptr(),
            counts: counts.map(|count| count as u32),
            address: ["domain", "location_id"].map(|name| gpu.property(name) as u32),
        };
        let handle = library.register(&info).ok_or_else(unknown)?;
        let gpu = Gpu { blocks: BTreeMap::new(), ..gpu.clone() };
        let mut agent = Self { gpu, handle, block_ids: BTreeMap::new() };
        for name in BLOCKS {
            agent.add_block(&library, name);
        }
        if agent.block_ids.is_empty() { Err(unknown()) } else { Ok(agent) }
    }

    /// Adds a block. Returns `None` if this GPU lacks it.
    fn add_block(&mut self, library: &Library, name: &CStr) -> Option<()> {
        const REGISTERS: u32 = 4;
        const ID: u32 = 5;

        #[repr(C)]
        struct IdQuery(*const c_char, u32, u32);

        let (mut query, mut registers) = (IdQuery(name.as_ptr(), 0, 0), 0u32);
        let ask = |events: &[Event], attribute, answer: *mut c_void| {
            // SAFETY: each caller passes the attribute's type, and the events that it needs.
            let status = unsafe { (library.get_info)(&self.profile(events), attribute, answer) };
            status == SUCCESS
        };
        if !ask(&[], ID, (&raw mut query).cast()) {
            return None;
        }
        let event = Event { block: query.1, ..Event::default() };
        if !ask(&[event], REGISTERS, (&raw mut registers).cast()) {
            return None;
        }
        let extents = self.coordinates(library, event, 0)?.into_iter();
        let shape = Shape::of_extents(extents.map(|(dimension, extent, _)| (dimension, extent)));
        let name = name.to_str().ok().filter(|_| shape.value_count() > 0)?;
        self.gpu.blocks.insert(name.to_owned(), Block { registers: registers as usize, shape });
        self.block_ids.insert(name.to_owned(), event.block);
        Some(())
    }

    fn profile(&self, events: &[Event]) -> Profile {
        Profile { agent: self.handle, events: events.as_ptr(), count: events.len() as u32 }
    }

    /// Returns each dimension of a sample, with its extent and the sample's index. Returns `None`
    /// if a dimension is unknown to us.
    fn coordinates(
        &self,
        library: &Library,
        event: Event,
        sample: u64,
    ) -> Option<Vec<(Dimension, usize, u8)>> {
        type Found = Vec<Option<(Dimension, usize, u8)>>;

        unsafe extern "C" fn add(
            _position: c_int,
            _id: c_int,
            extent: c_int,
            index: c_int,
            name: *const c_char,
            found: *mut c_void,
        ) -> u32 {
            // SAFETY: the library passes a C string, and our list.
            let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found.cast::<Found>()) };
            let known = DIMENSIONS.iter().find(|known| known.0 == name);
            found.push(known.map(|known| (known.1, extent as usize, index as u8)));
            SUCCESS
        }

        let mut found = Found::new();
        // SAFETY: the callback gets the list that it expects.
        let status = unsafe {
            (library.iterate_coordinates)(self.handle, event, sample, add, (&raw mut found).cast())
        };
        found.into_iter().collect::<Option<_>>().filter(|_| status == SUCCESS)
    }

    fn place(&self, library: &Library, event: Event, sample: u64) -> Option<Coordinates> {
        let mut place = Coordinates::default();
        for (dimension, _, index) in self.coordinates(library, event, sample)? {
            place[dimension as usize] = index;
        }
        Some(place)
    }
}
