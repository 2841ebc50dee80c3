/*
 * What ROCr has added to its interface since the newest release that we can install, 7.2.
 *
 * scripts/generate_bindings.py reads this file after ROCr's own headers, and the tests include it.
 * The functions stand in the order of their slots in the AMD extension table, from slot 76. Later
 * slots are left out until a release confirms their order.
 */
#ifndef HSA_NEWER_H
#define HSA_NEWER_H

#ifndef HSA_AMD_INTERFACE_VERSION_MINOR
#include <hsa/hsa_ext_amd.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Newer headers declare some of this themselves. Remove those parts then, and raise the limit. */
#if HSA_AMD_INTERFACE_VERSION_MINOR < 16

/* ---- The extended dispatch packet, for launches with clusters ---- */

typedef enum { HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH = 3 } hsa_newer_packet_type_t;

typedef struct hsa_amd_ext_kernel_dispatch_packet_s {
	uint16_t header; /* of type HSA_PACKET_TYPE_VENDOR_SPECIFIC */
	uint8_t amd_format, setup;
	uint16_t workgroup_size_x, workgroup_size_y, workgroup_size_z, reserved0;
	uint32_t cluster_count_x;
	uint16_t cluster_count_y, cluster_count_z;
	uint8_t cluster_size_x, cluster_size_y, cluster_size_z; /* in workgroups */
	uint8_t perf_hint;
	uint32_t private_segment_size, group_segment_size;
	uint64_t kernel_object;
	void *kernarg_address;
	hsa_signal_t dep_signal; /* the kernel starts once this is zero */
	hsa_signal_t completion_signal;
} hsa_amd_ext_kernel_dispatch_packet_t;

/* ---- Attributes of hsa_amd_queue_get_info, after the agent and the doorbell ---- */

typedef enum {
	HSA_QUEUE_INFO_USE_COUNT = 2,
	HSA_QUEUE_INFO_HW_ID,
	HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MAJOR,
	HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MINOR,
	HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MAJOR,
	HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MINOR,
	HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER,
	HSA_AMD_QUEUE_INFO_PROPERTIES,
	HSA_AMD_QUEUE_INFO_VM_FAULT_STATUS,
	HSA_AMD_QUEUE_INFO_VM_FAULT_ADDRESS,
	HSA_AMD_QUEUE_INFO_VM_FAULT_REASON,
	HSA_AMD_QUEUE_INFO_ENGINE_TYPE,
	HSA_AMD_QUEUE_INFO_SDMA_ENGINE_ID,
	/* These two give addresses, for a producer that submits without the runtime. */
	HSA_AMD_QUEUE_INFO_READ_POINTER,
	HSA_AMD_QUEUE_INFO_WRITE_POINTER,
} hsa_newer_queue_info_attribute_t;

/* ---- Batched copies ---- */

#define HSA_AMD_MEMORY_COPY_OP_VERSION 1

typedef enum {
	HSA_AMD_MEMORY_COPY_OP_LINEAR,
	HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST,
	HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP,
	/* On the named side, an address is that of a pointer, which the GPU reads when it copies. */
	HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC,
	HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST,
	HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST,
} hsa_amd_memory_copy_op_type_t;

/*
 * With no entries, an operation is one copy and uses no list. With entries it uses every list,
 * except that a broadcast has one source and one size. Each operation lowers its signal by one.
 */
typedef struct hsa_amd_memory_copy_op_s {
	uint16_t version, type, num_entries, traffic_class;
	hsa_signal_t completion_signal;
	union {
		void *src;
		void **src_list;
	};
	hsa_agent_t src_agent;
	union {
		hsa_agent_t dst_agent;
		hsa_agent_t *dst_agent_list;
	};
	union {
		void *dst;
		void **dst_list;
	};
	union {
		size_t size;
		size_t *size_list;
	};
	size_t dst_size; /* only for a single swap, where `size` is that of the source */
	struct {
		uint16_t function, scope;
		uint32_t reserved;
		void *addr;
		uint64_t value, mask;
	} wait;
	struct {
		uint16_t operation, scope;
		uint32_t reserved;
		void *addr;
		uint64_t data;
	} signal;
	uint64_t reserved1[1];
} hsa_amd_memory_copy_op_t;

/* ---- Queues that are made from descriptors ---- */

#define HSA_AMD_QUEUE_CREATE_DESC_VERSION 1

#if HSA_AMD_INTERFACE_VERSION_MINOR < 7
enum { HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF = 1, HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR };
#endif

typedef enum {
	HSA_AMD_QUEUE_ENGINE_COMPUTE,
	HSA_AMD_QUEUE_ENGINE_SDMA,
	HSA_AMD_QUEUE_ENGINE_AIE,
} hsa_amd_queue_engine_t;

typedef struct hsa_amd_compute_queue_params_s {
	const uint32_t *cu_mask;
	hsa_queue_type32_t type;
	uint32_t private_segment_size;
	uint32_t cu_mask_count; /* in bits, or 0 for all CUs */
	uint32_t reserved[3];
} hsa_amd_compute_queue_params_t;

typedef struct hsa_amd_sdma_queue_params_s {
	uint32_t sdma_engine_id, reserved[7];
} hsa_amd_sdma_queue_params_t;

typedef struct hsa_amd_queue_create_desc_s {
	uint16_t version, flags;
	uint8_t engine_type, reserved_header[3];
	uint32_t queue_size_bytes;
	hsa_amd_queue_priority_t priority;
	void (*callback)(hsa_status_t status, hsa_queue_t *source, void *data);
	void *callback_data;
	hsa_queue_t *queue; /* the result, which is null if this one could not be made */
	union {
		hsa_amd_compute_queue_params_t compute;
		hsa_amd_sdma_queue_params_t sdma;
	} engine;
	uint32_t traffic_class;
	uint8_t reserved[20];
} hsa_amd_queue_create_desc_t;

/* ---- Types that we only pass on ---- */

typedef struct hsa_amd_external_semaphore_s {
	uint64_t handle;
} hsa_amd_external_semaphore_t;

typedef struct hsa_fabric_handle_s {
	uint8_t handle[16];
} hsa_fabric_handle_t;

/* ---- The functions ---- */

hsa_status_t hsa_amd_counted_queue_acquire(hsa_agent_t agent, hsa_queue_type_t type, hsa_amd_queue_priority_t priority,
					   void (*callback)(hsa_status_t status, hsa_queue_t *source, void *data),
					   void *data, uint64_t flags, hsa_queue_t **queue);
hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue);
hsa_status_t hsa_amd_memory_async_batch_copy(const hsa_amd_memory_copy_op_t *copy_ops, uint32_t num_copy_ops,
					     uint32_t num_dep_signals, const hsa_signal_t *dep_signals);
hsa_status_t hsa_amd_agent_preload(hsa_agent_t agent, uint64_t flags);
hsa_status_t hsa_amd_svm_discard_batch_async(void **ptrs, size_t *sizes, uint32_t count, uint32_t num_dep_signals,
					     const hsa_signal_t *dep_signals, hsa_signal_t completion_signal);
hsa_status_t hsa_amd_signal_get_event_id(hsa_signal_t signal, uint32_t *event_id);
hsa_status_t hsa_amd_external_semaphore_handle_open(hsa_agent_t agent, const void *desc,
						    hsa_amd_external_semaphore_t *out_sem);
hsa_status_t hsa_amd_external_semaphore_handle_close(hsa_amd_external_semaphore_t sem);
/* A `handle` of 64 bits is an hsa_amd_vmem_alloc_handle_t, which ROCm 5's headers lack. */
hsa_status_t hsa_amd_vmem_export_fabric_handle(hsa_fabric_handle_t *fabric_handle, uint64_t handle, uint64_t flags);
hsa_status_t hsa_amd_vmem_import_fabric_handle(hsa_fabric_handle_t fabric_handle, uint64_t *handle);
hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, hsa_amd_queue_create_desc_t *descs, uint32_t num_descs);
hsa_status_t hsa_amd_queue_signal_external_semaphore(hsa_queue_t *queue, hsa_amd_external_semaphore_t sem,
						     uint64_t value);
hsa_status_t hsa_amd_queue_wait_external_semaphore(hsa_queue_t *queue, hsa_amd_external_semaphore_t sem,
						   uint64_t value);
hsa_status_t hsa_amd_image_create_v2(hsa_agent_t agent, const void *image_descriptor,
				     const hsa_amd_image_descriptor_t *image_layout, const void *image_data,
				     hsa_access_permission_t access_permission, hsa_ext_image_t *image);
hsa_status_t hsa_amd_interop_map_buffer_with_size(uint32_t num_agents, hsa_agent_t *agents, int interop_handle,
						  uint32_t flags, size_t size_hint, size_t *size, void **ptr,
						  size_t *metadata_size, const void **metadata);
hsa_status_t hsa_amd_svm_discard_and_prefetch_batch_async(void **ptrs, size_t *sizes, uint32_t count,
							  const hsa_agent_t *dst_agents, uint32_t num_dst_agents,
							  uint32_t num_dep_signals, const hsa_signal_t *dep_signals,
							  hsa_signal_t completion_signal);

#endif

#ifdef __cplusplus
}
#endif

#endif
