# OpenMP target regions, and the GPU work under them.
TARGETS += omp_offload_host omp_offload_lld libomp_target.so offload_linked

FOR_GPU = -D'TWO_TEAMS=teams num_teams(2)' -fopenmp -fopenmp-version=51 --offload-arch=gfx90a -nogpulib -lomptarget.devicertl
# Only libomptarget is found this way. A RUNPATH is not searched for what other libraries open.
WITH_LIBOMPTARGET = -L$(LLVM)/lib -Wl,--enable-new-dtags,-rpath,$(LLVM)/lib

# Only without optimization does the line table have the calls that launch kernels.
$(OUT)/omp_offload_host: private CFLAGS += -O0
# With no profiler too, libomp 19 may crash if it gives a task to a helper that is running teams.
$(OUT)/omp_offload_host: private CFLAGS += -DTWO_TEAMS=

$(OUT)/omp_offload $(OUT)/omp_late_settings: $(OUT)/%: programs/%.c $(HEADERS)
	$(CC) $(CFLAGS) $< -o $@ $(FOR_GPU) $(LDFLAGS) $(WITH_LIBOMPTARGET) -lrocprofiler-sdk-roctx

# lld leaves pointers for the loader to fill in.
$(OUT)/omp_offload_lld: programs/omp_offload.c $(HEADERS)
	$(CC) $(CFLAGS) -fuse-ld=lld $< -o $@ $(FOR_GPU) $(LDFLAGS) $(WITH_LIBOMPTARGET) -lrocprofiler-sdk-roctx

$(OUT)/omp_offload_host: programs/omp_offload.c $(HEADERS)
	$(CC) $(CFLAGS) -fopenmp -fopenmp-version=51 -fopenmp-targets=x86_64-pc-linux-gnu $< -o $@ \
		$(LDFLAGS) $(WITH_LIBOMPTARGET) -lrocprofiler-sdk-roctx

$(OUT)/libomp_target.so: programs/omp_target.c
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(FOR_GPU) $(WITH_LIBOMPTARGET)

# All of it is in the library, whose constructor starts libomptarget before ours has run.
$(OUT)/offload_linked: $(OUT)/libomp_target.so
	$(CC) -o $@ $(LDFLAGS) -lomp_target
