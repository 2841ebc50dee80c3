# The libraries and packages that programs annotate themselves with.
TARGETS += $(foreach version,5 6 7,libwork_$(version).so timers_$(version)) gated bad_markers \
	by_handle many_names listener listener_of_amds

vpath %.c annotations
WITH_DROP_INS = -lroctracer64 -lroctx64
STAND_IN = $(OUT)/roctracer/libroctracer64.so.4
AMDS_ROCTX = $(hip_7)/libroctx64.so.4

$(OUT)/gated $(OUT)/bad_markers $(OUT)/listener: private LDLIBS = $(WITH_DROP_INS)
$(OUT)/by_handle: private LDFLAGS =
$(OUT)/by_handle: private LDLIBS =

$(STAND_IN): annotations/libroctracer_stand_in.c ../packaging/symbols/libroctracer64.so.4.map
	mkdir -p $(@D)
	gcc $(CFLAGS) -shared -fPIC $< -o $@ -Wl,-soname,$(@F),--version-script,$(word 2,$^),--undefined-version

# Ours come first, as they do for a program that names our prefix before ROCm's.
$(OUT)/listener: $(STAND_IN)
$(OUT)/listener: private LDFLAGS += -Wl,--disable-new-dtags

# This one knows nothing of us but the headers.
$(OUT)/listener_of_amds: annotations/listener.c $(STAND_IN)
	$(CC) $(CFLAGS) $^ $(AMDS_ROCTX) -o $@ -Wl,--allow-shlib-undefined,-rpath,$(dir $(STAND_IN))

$(OUT)/libwork.o: annotations/libwork.hip
	hipcc -O2 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a -fPIC -c -o $@ $<

$(OUT)/libwork_%.so: $(OUT)/libwork.o
	$(CXX) -shared -o $@ $< $(hip_$*)/libamdhip64.so -Wl,-soname,$(@F)

$(OUT)/timers.o: annotations/timers.c $(PREFIX)/include/rocprof-rs/timer.h
	$(CC) $(CFLAGS) -D__HIP_PLATFORM_AMD__ -c $< -o $@

$(OUT)/timers_%: $(OUT)/timers.o $(OUT)/libwork_%.so
	$(CC) -o $@ $^ $(hip_$*)/libamdhip64.so -Wl,--allow-shlib-undefined $(LDFLAGS) -lrocprof_rs
