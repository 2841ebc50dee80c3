# Programs for GCC's libgomp. NAME_libgomp is the OpenMP program NAME.c, as gcc builds it.
TARGETS += $(addsuffix _libgomp,omp_chosen_range omp_events omp_serial_gap omp_stencil \
	omp_task_ranges omp_threads omp_toggle omp_waits) gcc_constructs gcc_locks \
	wheel_a/libregion.so wheel_b/libregion.so libomp_as_libgomp/libgomp.so.1

$(OUT)/omp_%_libgomp: omp_%.c $(HEADERS)
	gcc $(CFLAGS) -include stdbool.h -fopenmp $< -o $@ $(LDFLAGS) -lrocprofiler-sdk-roctx

$(OUT)/gcc_constructs: programs/gcc_constructs.cpp
	g++ -O2 -g -Wall -Wextra -Werror -fopenmp $< -o $@

$(OUT)/gcc_locks: programs/gcc_locks.f90
	gfortran -O2 -g -Wall -Wextra -Werror -fopenmp $< -o $@

# A Python wheel brings a copy of libgomp under a name of its own. These are as long as the real one.
$(OUT)/wheel_%/libregion.so: programs/omp_single.c
	mkdir -p $(@D)
	LC_ALL=C sed 's/libgomp\.so\.1/libcopy-$*.so/' $$(gcc -print-file-name=libgomp.so) >$(@D)/libcopy-$*.so
	gcc $(CFLAGS) -fopenmp -fPIC -c $< -o $@.o
	gcc -shared $@.o -o $@ -L$(@D) -lcopy-$* -Wl,-rpath,$(@D)

# Conda's llvm-openmp package makes this link.
$(OUT)/libomp_as_libgomp/libgomp.so.1:
	mkdir -p $(@D) && ln -sfn $(LLVM)/lib/libomp.so $@
