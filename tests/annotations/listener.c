/* A program that receives its own markers through roctracer, as older PyTorch does. */
#include <roctracer/roctracer_ext.h>
#include <roctracer/roctx.h>
#include <stdio.h>

enum { ROCTX_DOMAIN = 6 };
enum { MARK, PUSH, POP, START, STOP };

struct call {
	const char *message;
	roctx_range_id_t id;
};

int roctracer_enable_domain_callback(uint32_t domain,
				     void (*on_marker)(uint32_t, uint32_t, const void *, void *), void *argument);
const char *roctracer_error_string(void);

static void on_marker(uint32_t domain, uint32_t function, const void *data, void *argument)
{
	static roctx_range_id_t ids[8];
	static char names[8][16];
	static int started;
	const struct call *call = data;

	(void)argument;
	if (domain != ROCTX_DOMAIN)
		return;
	if (function == POP)
		puts("pop");
	else if (function != STOP)
		printf("%s %s\n", (const char *[]){"mark", "push", "", "start"}[function], call->message);
	if (function == START) {
		ids[started] = call->id;
		snprintf(names[started++], sizeof *names, "%s", call->message);
	}
	for (int i = 0; function == STOP && i < started; i++) {
		if (ids[i] == call->id)
			printf("stop %s\n", names[i]);
	}
}

int main(void)
{
	roctxMark("unheard");
	int status = roctracer_enable_domain_callback(ROCTX_DOMAIN, on_marker, NULL);
	if (status != 0)
		printf("%d: %s\n", status, roctracer_error_string());
	roctracer_start();
	roctxRangePush("range");
	roctx_range_id_t first = roctxRangeStart("first"), second = roctxRangeStart("second");
	roctxMark("mark");
	roctxRangeStop(first);
	roctxRangePop();
	roctracer_stop();
	roctx_range_id_t third = roctxRangeStart("third");
	roctxRangeStop(second);
	roctxRangeStop(third);
	return 0;
}
