//! Reads the kernel driver's description of the machine's CPUs and GPUs from sysfs, which needs no
//! runtime.

mod visibility;

pub use visibility::Visibility;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Holds a `properties` file, which has a name and a number on each line.
#[derive(Default)]
pub struct Properties(pub BTreeMap<String, u64>);

impl Properties {
    fn read(directory: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(directory.join("properties")).ok()?;
        let pair = |line: &str| {
            line.split_once(' ')
                .and_then(|(name, value)| Some((name.to_owned(), value.trim().parse().ok()?)))
        };
        Some(Self(text.lines().filter_map(pair).collect()))
            .filter(|properties| !properties.0.is_empty())
    }

    /// Returns a property of 64 bits, or zero if this driver lacks it.
    pub fn wide(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Returns a property of 32 bits, or zero if this driver lacks it.
    pub fn get(&self, name: &str) -> u32 {
        self.wide(name) as u32
    }
}

/// Describes one node of the driver's topology: a GPU, or the CPUs of one NUMA domain.
pub struct Node {
    pub number: u32,
    pub properties: Properties,
    directory: PathBuf,
}

impl Node {
    /// Returns the nodes that the runtime uses, in the order in which it numbers them. A container
    /// may have the render nodes of only some of the GPUs that it can read about.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::readable().filter(|node| node.render_node().is_none_or(|path| path.exists()))
    }

    /// Returns the nodes that this process may read. A container or a batch system hides the other
    /// GPUs.
    pub fn readable() -> impl Iterator<Item = Self> {
        let directories = (0..).map(|number| (number, Path::new(NODES).join(format!("{number}"))));
        directories.take_while(|(_, directory)| directory.exists()).filter_map(
            |(number, directory)| {
                Some(Self { number, properties: Properties::read(&directory)?, directory })
            },
        )
    }

    pub fn is_gpu(&self) -> bool {
        self.properties.get("cpu_cores_count") == 0 && self.properties.get("simd_count") > 0
    }

    /// Returns the device file of a GPU.
    pub fn render_node(&self) -> Option<PathBuf> {
        let minor = self.properties.get("drm_render_minor");
        (minor != 0).then(|| format!("/dev/dri/renderD{minor}").into())
    }

    /// Returns the path of one of the GPU's files in the graphics driver's part of sysfs.
    pub fn device_file(&self, name: &str) -> PathBuf {
        let minor = self.properties.get("drm_render_minor");
        format!("/sys/class/drm/renderD{minor}/device/{name}").into()
    }

    /// Returns the GPU's architecture, such as `gfx90a`.
    pub fn architecture(&self) -> String {
        let target = self.properties.get("gfx_target_version");
        format!("gfx{}{}{:x}", target / 10_000 % 100, target / 100 % 100, target % 100)
    }

    /// Returns each GPU, with the numbers that the runtimes give it in a program with this
    /// environment. `variable` must distinguish a variable that is empty from one that is not set.
    pub fn gpus<V: AsRef<OsStr>>(variable: impl Fn(&str) -> Option<V>) -> Vec<(Self, Visibility)> {
        let gpus: Vec<Self> = Self::all().filter(Self::is_gpu).collect();
        let ids: Vec<u64> = gpus.iter().map(|gpu| gpu.properties.wide("unique_id")).collect();
        gpus.into_iter().zip(Visibility::of_each(&ids, variable)).collect()
    }

    /// Returns the GPUs that HSA shows to a program with this environment, in HSA's order.
    pub fn gpus_of_hsa<V: AsRef<OsStr>>(variable: impl Fn(&str) -> Option<V>) -> Vec<Self> {
        let placed =
            Self::gpus(variable).into_iter().map(|(gpu, shown)| Some((shown.in_hsa?, gpu)));
        BTreeMap::from_iter(placed.flatten()).into_values().collect()
    }

    /// Returns the content of one of the node's files, or an empty string.
    pub fn text(&self, file: &str) -> String {
        std::fs::read_to_string(self.directory.join(file)).unwrap_or_default().trim().to_owned()
    }

    /// Returns what a trace keeps of the node, with a name and a value on each line.
    pub fn description(&self) -> String {
        let [gpu, model, lines] = ["gpu_id", "name", "properties"].map(|file| self.text(file));
        let bank = self.parts("mem_banks").next().unwrap_or_default();
        let memory =
            format!("mem_width {}\nmem_clk_max {}", bank.get("width"), bank.get("mem_clk_max"));
        format!("node_id {}\ngpu_id {gpu}\nmodel_name {model}\n{lines}\n{memory}\n", self.number)
    }

    /// Returns the properties of each of the node's `mem_banks`, `caches` or `io_links`.
    pub fn parts(&self, kind: &str) -> impl Iterator<Item = Properties> {
        let count = self.properties.get(&format!("{kind}_count"));
        (0..count).filter_map(move |index| {
            Properties::read(&self.directory.join(format!("{kind}/{index}")))
        })
    }

    /// Returns the name that the GPU is sold under, from libdrm's list or else from the board
    /// itself.
    pub fn gpu_product(&self) -> Option<String> {
        let read = |file: &str| {
            Some(std::fs::read_to_string(self.device_file(file)).ok()?.trim().to_owned())
        };
        let revision =
            read("revision").map(|revision| revision.trim_start_matches("0x").to_uppercase() + ",");
        let start =
            format!("{:04X},\t{}", self.properties.get("device_id"), revision.unwrap_or_default());
        let lists = ["/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids"];
        let listed =
            lists.iter().filter_map(|list| std::fs::read_to_string(list).ok()).find_map(|list| {
                Some(
                    list.lines()
                        .find(|line| line.starts_with(&start))?
                        .rsplit('\t')
                        .next()?
                        .to_owned(),
                )
            });
        listed.or_else(|| read("product_name").filter(|name| !name.is_empty()))
    }

    /// Returns the model and the family of the node's first core.
    pub fn cpu_model(&self) -> Option<(String, u32)> {
        let text = std::fs::read_to_string("/proc/cpuinfo").ok()?;
        let field = |core: &str, name: &str| {
            let mut fields = core.lines().filter_map(|line| line.split_once(':'));
            fields.find(|field| field.0.trim() == name).map(|field| field.1.trim().to_owned())
        };
        let first_core = Some(self.properties.get("cpu_core_id_base").to_string());
        let core = text.split("\n\n").find(|core| field(core, "apicid") == first_core)?;
        Some((field(core, "model name")?, field(core, "cpu family")?.parse().ok()?))
    }
}
