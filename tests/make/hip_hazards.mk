# HIP must bind to the two HSA functions that this program defines.
TARGETS += $(foreach rocm,5 6 7,hip_hazards_$(rocm))

$(OUT)/hip_hazards.o: programs/hip_hazards.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_hazards_%: $(OUT)/hip_hazards.o
	$(LINK_HIP) $(LDFLAGS) -rdynamic -lrocprofiler-sdk-roctx $(hip_$*)/libhsa-runtime64.so
