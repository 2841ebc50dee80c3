# Launches whose kernels may be missing from a trace.
TARGETS += $(addprefix hip_launches_,5 6 7)

$(OUT)/hip_launches.o: programs/hip_launches.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_launches_%: $(OUT)/hip_launches.o
	$(LINK_HIP) $(LDFLAGS) -lrocprofiler-sdk-roctx
