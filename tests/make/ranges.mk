# Ranges around a framework's threads and graphs.
TARGETS += $(addprefix hip_framework_,5 6 7)

$(OUT)/hip_framework.o: programs/hip_framework.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/hip_framework_%: $(OUT)/hip_framework.o
	$(LINK_HIP) $(LDFLAGS) -lrocprofiler-sdk-roctx
