# Programs that use RCCL, which needs ROCm 7.
TARGETS += rccl_ranks rccl_habits rccl_habits.so rccl_loop

rccl = $(RCCL)/usr/lib/x86_64-linux-gnu
# RCCL has no search path of its own, and unlike a RUNPATH, an RPATH also serves the libraries that it needs.
LINK_RCCL = $(CXX) -o $@ $< $(rccl)/librccl.so $(hip_7)/libamdhip64.so -pthread $(LDFLAGS) \
	-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$(rccl) -lrocprofiler-sdk-roctx

$(OUT)/rccl_%.o: programs/rccl_%.hip programs/rccl_check.h
	$(HIPCC) -gdwarf-4 -isystem $(RCCL)/usr/include -c -o $@ $<

$(OUT)/rccl_loop.o: workloads/rccl_loop.hip programs/rccl_check.h workloads/bench.h
	$(HIPCC) -gdwarf-4 -isystem $(RCCL)/usr/include -c -o $@ $<

$(OUT)/rccl_ranks $(OUT)/rccl_habits $(OUT)/rccl_loop: %: %.o
	$(LINK_RCCL)

$(OUT)/rccl_habits.so: $(OUT)/rccl_habits.o
	$(LINK_RCCL) -shared

$(OUT)/rccl_registered: private LDFLAGS += -Wl,--disable-new-dtags,-rpath,$(rccl)
$(OUT)/libcollectives_client.so: private LDLIBS := -lrocprofiler-sdk $(LDLIBS)
