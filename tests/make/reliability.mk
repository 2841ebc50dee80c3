# The programs of scripts/torture.
TARGETS += $(basename $(notdir $(wildcard torture/torture_*.c))) libtorture.so torture_sanitized \
	$(addprefix torture_hip_,5 6 7)
TORTURE_HEADERS = $(HEADERS) $(wildcard torture/*.h)

$(OUT)/torture_%: torture/torture_%.c $(TORTURE_HEADERS)
	$(CC) $(CFLAGS) $< -o $@ $(LDFLAGS) $(LDLIBS)

$(OUT)/torture_plugins $(OUT)/torture_hsa: private LDLIBS := -lrocprofiler-sdk $(LDLIBS)

$(OUT)/torture_sanitized: torture/torture_exits.c $(TORTURE_HEADERS)
	gcc $(CFLAGS) -fsanitize=address $< -o $@ $(LDFLAGS) $(LDLIBS)

$(OUT)/libtorture.so: torture/libtorture.c $(TORTURE_HEADERS)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDFLAGS) $(LDLIBS)

$(OUT)/torture_hip.o: torture/torture_hip.hip $(TORTURE_HEADERS)
	hipcc -O2 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a \
		-I$(PREFIX)/include -c -o $@ $<

$(addprefix $(OUT)/torture_hip_,5 6 7): $(OUT)/torture_hip_%: $(OUT)/torture_hip.o
	$(CXX) -o $@ $< $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined $(LDFLAGS) -lrocprofiler-sdk-roctx
