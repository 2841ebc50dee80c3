/* roctx_operators STEPS: numbered steps of two layers, with an operator in each that is named as
 * PyTorch's emit_nvtx names it. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <stdlib.h>

int main(int, char **argv)
{
	char name[100];

	for (long step = 0, steps = atol(argv[1]); step < steps; step++) {
		sprintf(name, "step %ld", step);
		roctxRangePush(name);
		for (int layer = 1; layer <= 2; layer++) {
			roctxRangePush(layer == 1 ? "layer 1" : "layer 2");
			sprintf(name, "aten::mm, seq = %ld, op_id = %ld, sizes = [[8, %d]]", step,
				2 * step + layer, layer);
			roctxRangePush(name);
			roctxRangePop();
			roctxRangePop();
		}
		roctxRangePop();
	}
}
