# The launcher and the doctor.
TARGETS += launch_static kokkos_loops

$(OUT)/mpi_ranges: private CFLAGS += $(shell pkg-config --cflags ompi-c)
$(OUT)/mpi_ranges: private LDLIBS += $(shell pkg-config --libs ompi-c)

$(OUT)/launch_static:
	echo 'int main(void) {}' | gcc -static -x c - -o $@

$(OUT)/kokkos_loops: programs/kokkos_loops.cpp
	$(CXX) -Wall -Wextra -Werror -isystem /usr/include/trilinos $< -o $@ -ltrilinos_kokkoscore
