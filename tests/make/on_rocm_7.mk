# Copies that bring the simulated GPU, ROCm 7 and its glibc along, and so need no `simgpu/run`.
TARGETS += on_rocm_7/bin/rocprof-rs on_rocm_7/app on_rocm_7/server

# HIP opens LLVM, which has a RUNPATH, and so would not find these by the program's RPATH.
NEEDS_OF_LLVM = $(filter-out libc.so% ld-linux%,$(shell patchelf --print-needed $(firstword $(wildcard $(hip_7)/libLLVM.so.*))))

define COPY_FOR_ROCM_7
install -D $< $@
patchelf --set-interpreter $(hip_7)/ld-linux-x86-64.so.2 $@
patchelf --force-rpath --set-rpath $(hip_7):$(PREFIX)/lib $@
patchelf $(addprefix --add-needed ,$(OUT)/libsimgpu.so $(NEEDS_OF_LLVM)) $@
endef

$(OUT)/on_rocm_7/bin/rocprof-rs: $(PREFIX)/bin/rocprof-rs
	$(COPY_FOR_ROCM_7)
	ln -sfn $(PREFIX)/lib $(PREFIX)/libexec $(PREFIX)/include $(@D)/..

$(OUT)/on_rocm_7/server: $(OUT)/hip_service_7
	$(COPY_FOR_ROCM_7)

$(OUT)/on_rocm_7/app: $(OUT)/pipeline_7
	$(COPY_FOR_ROCM_7)
