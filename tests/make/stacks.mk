# Launch stacks. The libraries d and e have no build ID, and c has a larger frame than the others.
TARGETS += $(addprefix hip_stacks_,5 6 7) $(foreach variant,a b c d e,libcaller_$(variant).so)

$(OUT)/hip_stacks.o: stacks/hip_stacks.c stacks/callers.h
	$(CC) $(CFLAGS) -fomit-frame-pointer -D__HIP_PLATFORM_AMD__ -c -o $@ $<

$(OUT)/hip_stacks_%: $(OUT)/hip_stacks.o
	$(CC) -o $@ $< $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined -pthread

$(OUT)/libcaller_%.so: stacks/caller.c
	$(CC) $(CFLAGS) -DVARIANT='"$*"' -DFRAME_BYTES=$(if $(filter c,$*),96,32) -shared -fPIC $< -o $@ \
		-Wl,--build-id=$(if $(filter d e,$*),none,sha1)

TARGETS += stack_loop

$(OUT)/stack_loop: stacks/stack_loop.c workloads/bench.h
	$(CC) $(CFLAGS) -fomit-frame-pointer -D__HIP_PLATFORM_AMD__ -o $@ $< $(hip_6)/libamdhip64.so \
		-Wl,--allow-shlib-undefined
