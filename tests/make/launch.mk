# The launcher and the doctor.
TARGETS += launch_static

$(OUT)/mpi_ranges: private CFLAGS += $(shell pkg-config --cflags ompi-c)
$(OUT)/mpi_ranges: private LDLIBS += $(shell pkg-config --libs ompi-c)

$(OUT)/launch_static:
	echo 'int main(void) {}' | gcc -static -x c - -o $@
