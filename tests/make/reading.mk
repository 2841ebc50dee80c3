# What the command makes of a trace: names, places and the tree of ranges.
TARGETS += $(addprefix hip_ranges_,5 6 7)

$(OUT)/hip_ranges.o: programs/hip_ranges.hip
	hipcc -O2 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a \
		-I$(PREFIX)/include -c -o $@ $<

$(OUT)/hip_ranges_%: $(OUT)/hip_ranges.o
	$(CXX) -o $@ $< $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined $(LDFLAGS) -lrocprofiler-sdk-roctx
