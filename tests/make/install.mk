# Programs, and the simulator, that run on glibc 2.28 and know nothing of us.
TARGETS += old_glibc/libsimgpu.so old_glibc/hip_saxpy old_glibc/omp_single

OLD = -Wl,--sysroot=$(OLD_GLIBC),--allow-shlib-undefined -B$(OLD_GLIBC)/usr/lib64
OLD_LOADER = -Wl,--dynamic-linker=$(OLD_GLIBC)/lib64/ld-linux-x86-64.so.2

$(OUT)/old_glibc/libsimgpu.so: $(OUT)/libsimgpu.so
	mkdir -p $(@D)
	gcc $(CFLAGS) $(OLD) -isystem $(OUT)/include -isystem $(OUT)/include/drm \
		-shared -fPIC -fvisibility=hidden -o $@ simgpu/src/*.c -ldl -Wl,-z,defs

$(OUT)/old_glibc/hip_saxpy: $(OUT)/hip_saxpy.o
	mkdir -p $(@D)
	gcc $(OLD) $(OLD_LOADER) -o $@ $< $(hip_6)/libamdhip64.so $(hip_6)/libstdc++.so.6

$(OUT)/old_glibc/omp_single: programs/omp_single.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -fopenmp -c $< -o $@.o
	gcc $(OLD) $(OLD_LOADER) -o $@ $@.o $(ROCPROF_CACHE)/glibc/lib/libomp.so
