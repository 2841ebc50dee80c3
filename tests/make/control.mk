# Programs that are captured while they run.
TARGETS += $(addprefix hip_service_,5 6 7) torture_captures

$(OUT)/hip_service.o: programs/hip_service.hip
	$(HIPCC) -gdwarf-4 -c -o $@ $<

$(OUT)/hip_service_%: $(OUT)/hip_service.o
	$(LINK_HIP) $(LDFLAGS) -pthread -lrocprofiler-sdk-roctx

$(OUT)/torture_captures.o: torture/torture_captures.hip
	$(HIPCC) -c -o $@ $<

$(OUT)/torture_captures: $(OUT)/torture_captures.o
	$(CXX) -o $@ $< $(hip_7)/libamdhip64.so -Wl,--allow-shlib-undefined $(LDFLAGS) -pthread -lrocprofiler-sdk-roctx

$(OUT)/libattaching_client.so: private LDLIBS := -lrocprofiler-sdk $(LDLIBS)
