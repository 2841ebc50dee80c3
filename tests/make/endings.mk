# The programs that test how a process starts and ends, and what we take from it.
TARGETS += libtorture_plugin.so libtorture_hip_user.so footprint_libgomp omp_undeferred_gcc \
	omp_hard_pause_offload

$(OUT)/ending: private CFLAGS += -fopenmp

# clang would leave an indirect function to the first call.
$(OUT)/libtorture_hip_user.so: private CC = gcc
$(OUT)/libtorture_%.so: torture/libtorture_%.c $(HEADERS)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDFLAGS) -Wl,-z,relro -lrocprofiler-sdk

# Without the preload, its ROCTx does nothing.
$(OUT)/footprint $(OUT)/footprint_libgomp: $(OUT)/libbare_roctx.so
$(OUT)/footprint: private LDLIBS = -lbare_roctx

$(OUT)/footprint_libgomp: programs/footprint.c
	gcc $(CFLAGS) $< -o $@ $(LDFLAGS) -lbare_roctx -Wl,--no-as-needed -lgomp

$(OUT)/omp_undeferred_gcc: programs/omp_undeferred.c
	gcc $(CFLAGS) -fopenmp -c $< -o $@.o && gcc $@.o -o $@ $(LLVM)/lib/libomp.so

$(OUT)/omp_hard_pause_offload: programs/omp_hard_pause.c
	$(CC) $(CFLAGS) -DOFFLOAD -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu $< -o $@ \
		-L$(LLVM)/lib -Wl,-rpath,$(LLVM)/lib
