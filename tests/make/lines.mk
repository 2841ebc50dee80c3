# Launches from known source lines.
TARGETS += hip_lines

$(OUT)/hip_lines.o: programs/hip_lines.hip
	$(HIPCC) -gdwarf-4 -c -o $@ $<

$(OUT)/hip_lines: $(OUT)/hip_lines.o
	$(CXX) -o $@ $< $(hip_6)/libamdhip64.so -Wl,--allow-shlib-undefined
