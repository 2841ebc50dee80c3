# What the scripts of tests/python load.
TARGETS += libpython_launches.so libnewer_torch/libtorch_cpu.so libother_torch/libtorch_cpu.so

$(OUT)/python_launches.o: python/launches.hip workloads/bench.h
	$(HIPCC) -gdwarf-4 -c -o $@ $<

$(OUT)/libpython_launches.so: $(OUT)/python_launches.o
	$(CXX) -shared -o $@ $< $(hip_6)/libamdhip64.so -Wl,--allow-shlib-undefined -pthread

$(OUT)/lib%_torch/libtorch_cpu.so: python/unknown_torch.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -DMINOR=$(if $(filter newer,$*),99,10) -shared -fPIC $< -o $@
