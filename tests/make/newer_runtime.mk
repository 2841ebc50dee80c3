# The tool that plays ROCm 10's ROCr. A program whose name begins with hsa_newer_ is linked with it.
TARGETS += libnewer_runtime.so

$(OUT)/libnewer_runtime.so: $(wildcard newer_runtime/*) ../hsa-sys/newer.h workloads/hsa_table.h
	$(CC) $(CFLAGS) -shared -fPIC -fvisibility=hidden -o $@ $(filter %.c,$^)

NEWER_PROGRAMS = $(addprefix $(OUT)/,$(filter hsa_newer_%,$(NAMES)))
$(NEWER_PROGRAMS): $(OUT)/libnewer_runtime.so
$(NEWER_PROGRAMS): private LDLIBS := -lnewer_runtime $(LDLIBS)
