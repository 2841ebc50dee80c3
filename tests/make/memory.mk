# What the summary says of memory, and of kernels' shapes.
TARGETS += $(addprefix hip_memory_,5 6 7)

$(OUT)/hip_memory.o: programs/hip_memory.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_memory_%: $(OUT)/hip_memory.o
	$(LINK_HIP) $(LDFLAGS) -lrocprofiler-sdk-roctx
