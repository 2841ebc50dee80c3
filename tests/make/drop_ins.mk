# Programs and libraries that know AMD's names, and nothing of us.
TARGETS += amd/librocprofiler-sdk-roctx.so.1 amd/libwheel.so

$(OUT)/amd/librocprofiler-sdk-roctx.so.1: annotations/libroctx_stand_in.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ -Wl,-soname,$(@F)

# It needs all that JAX's plugin and CuPy's modules do, and has no run path to any of it.
$(OUT)/amd/libwheel.so: annotations/libwheel.c $(STAND_IN) $(OUT)/amd/librocprofiler-sdk-roctx.so.1
	for name in sdk sdk-attach sdk-rocpd; do \
		$(CC) -shared -x c /dev/null -o $(@D)/unused-$$name -Wl,-soname,librocprofiler-$$name.so.1; done
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ -Wl,--no-as-needed $(AMDS_ROCTX) $(wordlist 2,3,$^) $(@D)/unused-*
