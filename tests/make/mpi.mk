# Programs that use MPI. Each is built in a directory for each ABI, beside that MPI's launcher.
MPI_PROGRAMS = mpi_calls mpi_loops mpi_misuse mpi_planted libmpi_tool.so mpirun
FORTRAN_PROGRAMS = mpi_fortran_77 mpi_fortran_90 mpi_fortran_8
TARGETS += $(foreach abi,open_mpi mpich mpi_abi,$(addprefix $(abi)/,$(MPI_PROGRAMS))) \
	$(foreach abi,open_mpi mpich,$(addprefix $(abi)/,$(FORTRAN_PROGRAMS))) mpi4py unknown_mpi \
	open_mpi/mpi_long_hang \
	open_mpi/mpi_bench open_mpi/libfloor_mpi.so open_mpi/after_gomp open_mpi/after_amdhip64

open_mpi_flags = $(shell pkg-config --cflags --libs ompi-c)
open_mpi_fortran_flags = $(shell mpifort.openmpi --showme:compile; mpifort.openmpi --showme:link)
open_mpi_launcher = /usr/bin/mpirun.openmpi
in_prefix = -I$(1)/include -L$(1)/lib -Wl,-rpath,$(1)/lib,--allow-shlib-undefined
mpich_flags = $(call in_prefix,$(MPICH)) -lmpi
mpich_fortran_flags = $(call in_prefix,$(OLDER_MPICH)) -lmpifort -lmpi
# Unlike Hydra, this launcher listens on no port.
mpich_launcher = $(MPICH)/bin/mpiexec.gforker
mpi_abi_flags = $(call in_prefix,$(MPICH)) -DMPI_ABI -lmpi_abi
mpi_abi_launcher = $(mpich_launcher)

define mpi_rules
$(OUT)/$(1)/mpi_%: mpi/mpi_%.c mpi/expect.h $(HEADERS)
	mkdir -p $$(@D) && $(CC) $$(CFLAGS) $$< -o $$@ $(LDFLAGS) $$($(1)_flags) -lrocprofiler-sdk-roctx

$(OUT)/$(1)/lib%.so: mpi/lib%.c $(HEADERS)
	mkdir -p $$(@D) && $(CC) $$(CFLAGS) -shared -fPIC $$< -o $$@ $$($(1)_flags)

$(OUT)/$(1)/mpi_fortran_%: mpi/mpi_fortran.F90
	mkdir -p $$(@D) && gfortran -DBINDING=$$* $$< -o $$@ $$($(1)_fortran_flags)

$(OUT)/$(1)/mpirun:
	mkdir -p $$(@D) && ln -sfn $$($(1)_launcher) $$@
endef
$(foreach abi,open_mpi mpich mpi_abi,$(eval $(call mpi_rules,$(abi))))

# The loader initializes the library that is linked last first. And gcc, unlike clang, copies Open MPI's
# predefined handles into the executable.
$(OUT)/open_mpi/after_%: mpi/mpi_planted.c $(OUT)/libbare_roctx.so $(HEADERS)
	mkdir -p $(@D) && gcc $(CFLAGS) $< -o $@ $(LDFLAGS) -Wl,--no-as-needed -lbare_roctx $(open_mpi_flags) -l$*

$(OUT)/mpi4py:
	ln -sfn $(MPI4PY) $@

$(OUT)/unknown_mpi: mpi/unknown_mpi.c $(HEADERS)
	$(CC) $(CFLAGS) -DLIBRARY -shared -fPIC $< -o $(OUT)/libunknown_mpi.so
	$(CC) $(CFLAGS) $< -o $@ $(LDFLAGS) -lunknown_mpi -lrocprofiler-sdk-roctx
