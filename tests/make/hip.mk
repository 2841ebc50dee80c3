# HIP's calls, streams and graphs.
TARGETS += $(foreach rocm,5 6 7,hip_habits_$(rocm) libhip_habits_$(rocm).so hip_loop_$(rocm)) hip_steps_6

HIPCC = hipcc -O2 -std=c++17 -fPIC -Wall -Wextra -Werror -Wno-unused-command-line-argument \
	--offload-arch=gfx90a -I$(PREFIX)/include
LINK_HIP = $(CXX) -o $@ $< $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined -pthread

$(OUT)/hip_habits.o: programs/hip_habits.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_habits_%: $(OUT)/hip_habits.o
	$(LINK_HIP) $(LDFLAGS) -lrocprofiler-sdk-roctx

$(OUT)/libhip_habits_%.so: $(OUT)/hip_habits.o
	$(LINK_HIP) -shared $(LDFLAGS) -lrocprofiler-sdk-roctx

$(OUT)/hip_loop.o: workloads/hip_loop.hip workloads/bench.h
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_loop_%: $(OUT)/hip_loop.o
	$(LINK_HIP)

TARGETS += pipeline_6 pipeline_7

$(OUT)/pipeline.o: ../examples/pipeline.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/pipeline_%: $(OUT)/pipeline.o
	$(LINK_HIP) $(LDFLAGS) -lrocprofiler-sdk-roctx

$(OUT)/hip_steps.o: workloads/hip_steps.hip workloads/bench.h
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_steps_%: $(OUT)/hip_steps.o $(OUT)/libbare_roctx.so
	$(LINK_HIP) $(LDFLAGS) -lbare_roctx

TARGETS += $(foreach rocm,5 6 7,hip_graphs_$(rocm))

$(OUT)/hip_graphs.o: programs/hip_graphs.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_graphs_%: $(OUT)/hip_graphs.o
	$(LINK_HIP)
