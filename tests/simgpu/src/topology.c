/* The sysfs tree that describes the machine, written to a temporary directory. */
#include "simgpu.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TOPOLOGY "sys/devices/virtual/kfd/kfd/topology"

enum {
	HEAP_SYSTEM = 0,
	HEAP_VRAM_HOST_VISIBLE = 1,
	CPU_PROPERTIES = 5,
	LINK_PCIE = 2,
	LINK_ENABLED = 1,
	CACHE_DATA_OF_CU = 1 | 8,
	/* Watch points (7-11), 64-bit doorbells (12-13), SRAM ECC, debugger firmware. No SVM. */
	CAPABILITY = 1 << 7 | 2 << 8 | 2 << 12 | 1 << 26 | 1 << 29,
};

struct property {
	const char *name;
	uint64_t value;
};

static char root[128];
static pid_t creator;

static FILE *create(const char *format, va_list args)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof path, "%s/", root);

	vsnprintf(path + length, sizeof path - length, format, args);
	for (char *slash = path + length; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0755);
	}
	FILE *file = fopen(path, "we");
	if (!file)
		fatal("cannot create %s: %s", path, strerror(errno));
	return file;
}

static void write_text(const char *text, const char *path_format, ...)
{
	va_list args;

	va_start(args, path_format);
	FILE *file = create(path_format, args);
	va_end(args);
	fprintf(file, "%s\n", text);
	fclose(file);
}

static void write_properties(const struct property *list, const char *path_format, ...)
{
	va_list args;

	va_start(args, path_format);
	FILE *file = create(path_format, args);
	va_end(args);
	for (; list->name; list++)
		fprintf(file, "%s %lu\n", list->name, list->value);
	fclose(file);
}

static void write_identity(int node, uint32_t gpu_id, const char *name)
{
	char text[16];

	snprintf(text, sizeof text, "%u", gpu_id);
	write_text(text, TOPOLOGY "/nodes/%d/gpu_id", node);
	write_text(name, TOPOLOGY "/nodes/%d/name", node);
}

static void write_memory_bank(int node, int heap, uint64_t bytes, int width)
{
	const struct property list[] = {
		{"heap_type", heap}, {"size_in_bytes", bytes}, {"flags", 0},
		{"width", width},    {"mem_clk_max", 1600},    {0},
	};

	write_properties(list, TOPOLOGY "/nodes/%d/mem_banks/0/properties", node);
}

static void write_link(const char *kind, int index, int from, int to)
{
	const struct property list[] = {
		{"type", LINK_PCIE},
		{"version_major", 0},
		{"version_minor", 0},
		{"node_from", from},
		{"node_to", to},
		{"weight", from && to ? 40 : 20},
		{"min_latency", 0},
		{"max_latency", 0},
		{"min_bandwidth", 312},
		{"max_bandwidth", 32000},
		{"recommended_transfer_size", 0},
		{"flags", LINK_ENABLED},
		{0},
	};

	write_properties(list, TOPOLOGY "/nodes/%d/%s/%d/properties", from, kind, index);
}

static void write_cache(int node, int level, int kib, uint64_t first_simd)
{
	const struct property list[] = {
		{"processor_id_low", first_simd},
		{"level", level},
		{"size", kib},
		{"cache_line_size", 64},
		{"cache_lines_per_tag", 0},
		{"association", 0},
		{"latency", 0},
		{"type", CACHE_DATA_OF_CU},
		{"sibling_map", 1},
		{0},
	};

	write_properties(list, TOPOLOGY "/nodes/%d/caches/%d/properties", node, level - 1);
}

static void write_node(int node)
{
	bool gpu = node > 0;
	int device = node - 1;
	uint64_t first_simd = 0x80000000u + 0x1000 * node;
	struct property list[] = {
		{"cpu_cores_count", gpu ? 0 : sysconf(_SC_NPROCESSORS_ONLN)},
		{"mem_banks_count", 1},
		{"io_links_count", gpu ? 1 : config.devices},
		{"cpu_core_id_base", 0},
		{"max_engine_clk_ccompute", 2400},
		/* After these CPU_PROPERTIES, a CPU node has only zeros. */
		{"simd_count", SHADER_ENGINES * CUS_PER_ENGINE * 4},
		{"caches_count", 2},
		{"p2p_links_count", config.devices - 1},
		{"simd_id_base", first_simd},
		{"max_waves_per_simd", 8},
		{"lds_size_in_kb", 64},
		{"gds_size_in_kb", 0},
		{"num_gws", 64},
		{"wave_front_size", WAVE_SIZE},
		{"array_count", SHADER_ENGINES},
		{"simd_arrays_per_engine", 1},
		{"cu_per_simd_array", CUS_PER_ENGINE},
		{"simd_per_cu", 4},
		{"max_slots_scratch_cu", 32},
		{"gfx_target_version", config.target_version},
		{"vendor_id", 0x1002},
		{"device_id", 0x740f},
		{"location_id", (0x10 + device) << 8},
		{"domain", 0},
		{"drm_render_minor", FIRST_RENDER_MINOR + device},
		{"hive_id", 0},
		{"num_sdma_engines", 2},
		{"num_sdma_xgmi_engines", 0},
		{"num_sdma_queues_per_engine", 8},
		{"num_cp_queues", 24},
		{"max_engine_clk_fcompute", ENGINE_MHZ},
		{"local_mem_size", 0},
		{"fw_version", 78},
		{"capability", CAPABILITY},
		{"debug_prop", 0},
		{"sdma_fw_version", 8},
		{"unique_id", 0x5100000000000000ull + node},
		{"num_xcc", 1},
		{0},
	};

	for (size_t i = CPU_PROPERTIES; !gpu && i < COUNT(list); i++)
		list[i].value = 0;
	write_properties(list, TOPOLOGY "/nodes/%d/properties", node);
	if (!gpu) {
		write_identity(node, 0, "");
		write_memory_bank(node, HEAP_SYSTEM, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), 64);
		return;
	}
	write_identity(node, FIRST_GPU_ID + device, "aldebaran");
	write_memory_bank(node, HEAP_VRAM_HOST_VISIBLE, VRAM_BYTES, 4096);
	write_cache(node, 1, 16, first_simd);
	write_cache(node, 2, 8192, first_simd);
	write_link("io_links", device, 0, node);
	write_link("io_links", 0, node, 0);
	for (int peer = 1, index = 0; peer <= config.devices; peer++)
		if (peer != node)
			write_link("p2p_links", index++, node, peer);
	write_text(config.performance_level, "sys/class/drm/renderD%d/device/power_dpm_force_performance_level",
		   FIRST_RENDER_MINOR + device);
	if (device != config.hidden_device)
		write_text("", "dev/dri/renderD%d", FIRST_RENDER_MINOR + device);
}

static void write_tree(void)
{
	const struct property system[] = {
		{"platform_oem", 0}, {"platform_id", 0}, {"platform_rev", 0}, {0},
	};

	config_load();
	snprintf(root, sizeof root, "%s/simgpu-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(root))
		fatal("cannot create %s: %s", root, strerror(errno));
	creator = getpid();
	write_text("", "dev/kfd");
	write_text("amdgpu 4096 0 - Live 0x0", "proc/modules");
	write_text("0", "sys/module/amdgpu/refcnt");
	write_text("", "sys/module/amdgpu/holders/.keep");
	write_text("live", "sys/module/amdgpu/initstate");
	write_text("1", TOPOLOGY "/generation_id");
	write_properties(system, TOPOLOGY "/system_properties");
	for (int node = 0; node <= config.devices; node++)
		write_node(node);
}

const char *topology_root(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, write_tree);
	return root;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

__attribute__((destructor)) static void remove_tree(void)
{
	if (creator == getpid())
		nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
