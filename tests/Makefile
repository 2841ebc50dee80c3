# Builds the simulated driver, the test programs and the workloads. `scripts/build-tests` runs it.
ifeq ($(and $(OUT),$(PREFIX),$(ROCM6),$(ROCM7)),)
$(error run scripts/build-tests instead)
endif

LLVM = /usr/lib/llvm-19
CC = $(LLVM)/bin/clang
# Debian's Valgrind crashes on some of clang's DWARF 5.
CFLAGS = -std=gnu2x -D_GNU_SOURCE -O2 -gdwarf-4 -Wall -Wextra -Werror -pthread -I$(PREFIX)/include
# A library is needed only by the programs that call it.
LDFLAGS = -L$(PREFIX)/lib -L$(OUT) -Wl,-rpath,$(PREFIX)/lib,-rpath,$(OUT) -Wl,--as-needed
LDLIBS = -lrocprofiler-sdk-roctx -lhsa-runtime64

hip_5 = /usr/lib/x86_64-linux-gnu
hip_6 = $(ROCM6)/lib
hip_7 = $(ROCM7)/usr/lib/x86_64-linux-gnu

SOURCES = $(filter-out %/libnamed.c %/libdecoy.c,$(wildcard clients/*.c programs/*.c workloads/*.c workloads/hostile/*.c))
HEADERS = Makefile $(PREFIX)/include/rocprofiler-sdk/types.h $(wildcard clients/*.h programs/*.h workloads/*.h workloads/hostile/*.h)
vpath %.c $(sort $(dir $(SOURCES)))
NAMES = $(basename $(notdir $(SOURCES)))
TARGETS = $(filter-out lib%,$(NAMES)) $(addsuffix .so,$(filter lib%,$(NAMES))) libsimgpu.so \
	kernels.hsaco hip_saxpy_5 hip_saxpy_6 hip_saxpy_7 omp_single_libgomp omp_single_gcc_on_libomp \
	$(addprefix libnamed_,a.so b.so forced.so) by_name_linked omp_tool_data_with_tool libslow_ranges.so hsa_throw

.PHONY: all
all:

# Each adds to TARGETS.
include $(wildcard make/*.mk)

all: $(addprefix $(OUT)/,$(TARGETS))

$(OUT)/%: %.c $(HEADERS)
	$(CC) $(CFLAGS) $(if $(filter omp_%,$*),-fopenmp -fopenmp-version=51) $< -o $@ $(LDFLAGS) $(LDLIBS)

$(OUT)/%.so: %.c $(HEADERS)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDFLAGS) $(LDLIBS)

# <linux/kfd_ioctl.h> includes <drm/drm.h>, which Debian ships as <libdrm/drm.h>.
$(OUT)/libsimgpu.so: $(wildcard simgpu/src/*)
	mkdir -p $(OUT)/include && ln -sfn /usr/include/libdrm $(OUT)/include/drm
	gcc $(CFLAGS) -isystem $(OUT)/include -isystem $(OUT)/include/drm \
		-shared -fPIC -fvisibility=hidden -o $@ $(filter %.c,$^)

# Code object version 4, for the sake of ROCm 5.2.
$(OUT)/kernels.hsaco: programs/kernels.cl
	$(CC) -O2 -Wall -Wextra -Werror -target amdgcn-amd-amdhsa -mcpu=gfx90a -mcode-object-version=4 \
		-nogpulib -o $@ $<

# Compiled once, by Debian's hipcc, and linked against each HIP runtime.
$(OUT)/hip_saxpy.o: programs/hip_saxpy.hip
	hipcc -O2 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a -c -o $@ $<

$(OUT)/hip_saxpy_%: $(OUT)/hip_saxpy.o
	$(CXX) -o $@ $< $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined

$(OUT)/hsa_throw: programs/hsa_throw.cpp
	$(CXX) -O2 -Wall -Wextra -Werror $< -o $@ -lhsa-runtime64

$(OUT)/omp_target: programs/omp_target.c
	$(CC) -O2 -Wall -Wextra -Werror -fopenmp --offload-arch=gfx90a -nogpulib -o $@ $< \
		-L$(LLVM)/lib -Wl,-rpath,$(LLVM)/lib -lomptarget.devicertl

$(OUT)/omp_single_libgomp: programs/omp_single.c
	gcc $(CFLAGS) -fopenmp $< -o $@

$(OUT)/omp_single_gcc_on_libomp: programs/omp_single.c
	gcc $(CFLAGS) -fopenmp -c $< -o $@.o && gcc $@.o -o $@ $(LLVM)/lib/libomp.so

# Linked with another ROCTx, so that the loader runs its constructor before ours.
$(OUT)/libroctx_lifetime.so: $(OUT)/libbare_roctx.so
$(OUT)/libroctx_lifetime.so: private LDLIBS = -lbare_roctx
$(OUT)/roctx_lifetime: $(OUT)/libroctx_lifetime.so
$(OUT)/roctx_lifetime: private LDLIBS = -lroctx_lifetime

# The benchmark's baseline is a ROCTx that does nothing, not ours with tracing off.
$(OUT)/roctx_loop: $(OUT)/libbare_roctx.so
$(OUT)/roctx_loop: private LDLIBS = -lbare_roctx

# Clients link rocprofiler-sdk by its own name.
$(OUT)/libgraph_client.so $(OUT)/libclient_of_1_0.so \
$(OUT)/client_% $(OUT)/liblogging_client.so $(OUT)/libompt_clients.so $(OUT)/libcount_client.so \
	$(OUT)/libdeclining_client.so $(OUT)/libexit_order.so $(OUT)/libforty_contexts.so: \
	private LDLIBS := -lrocprofiler-sdk $(LDLIBS)

all: $(OUT)/libthrowing_client.so
$(OUT)/libthrowing_client.so: clients/libthrowing_client.cpp $(HEADERS)
	$(CXX) -std=c++17 -Wall -Wextra -Werror -I$(PREFIX)/include -shared -fPIC $< -o $@ $(LDFLAGS) -lrocprofiler-sdk

$(OUT)/libnamed_%.so: clients/libnamed.c $(HEADERS)
	$(CC) $(CFLAGS) -DNAME='"$*"' $(if $(filter forced,$*),-DFORCED) -shared -fPIC $< -o $@ $(LDFLAGS) -lrocprofiler-sdk

$(OUT)/client_discovery: $(OUT)/libnamed_linked.so
$(OUT)/client_discovery: private LDLIBS += -Wl,--no-as-needed -lnamed_linked

$(OUT)/libslow_ranges.so: ../examples/slow_ranges.c $(HEADERS)
	$(CC) -std=c99 -pedantic -Wall -Wextra -Werror -I$(PREFIX)/include -shared -fPIC $< -o $@ $(LDFLAGS) -lrocprofiler-sdk

# These know nothing of us: their search path leads to another library of that name.
$(OUT)/decoy/librocprofiler-sdk.so.1: clients/libdecoy.c
	mkdir -p $(@D) && ln -sfn $(@F) $(@D)/librocprofiler-sdk.so
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ -Wl,-soname,$(@F)

$(OUT)/by_name $(OUT)/by_name_linked: clients/by_name.c $(OUT)/decoy/librocprofiler-sdk.so.1
	$(CC) $(CFLAGS) $(if $(filter %linked,$@),-DLINKED) $< -o $@ -L$(OUT)/decoy -Wl,--as-needed \
		-lrocprofiler-sdk -Wl,--enable-new-dtags,-rpath,$(OUT)/decoy

$(OUT)/omp_tool_data_with_tool: clients/omp_tool_data.c clients/libompt_tool.c $(HEADERS)
	$(CC) $(CFLAGS) -fopenmp -fopenmp-version=51 $(filter %.c,$^) -o $@
