/* Every misuse of a marker, through roctracer's names, between ranges that must come out whole. */
#include <pthread.h>
#include <roctracer/roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void use(const char *text)
{
	roctxMark(text);
	roctxRangePush(text);
	roctxRangePop();
	roctxRangeStop(roctxRangeStart(text));
}

static void *stop_elsewhere(void *range)
{
	printf("%d\n", roctxRangePop());
	roctxRangeStop(*(roctx_range_id_t *)range);
	return NULL;
}

int main(void)
{
	static char huge[(1 << 20) + 1];
	pthread_t thread;

	printf("%d\n", roctxRangePop());
	roctxRangePush("around");
	roctx_range_id_t kept = roctxRangeStart("kept"), handed = roctxRangeStart("handed over");
	use(NULL);
	use("");
	use("\xff\xfe");
	use(memset(huge, 'x', sizeof huge - 1));
	if (pthread_create(&thread, NULL, stop_elsewhere, &handed) || pthread_join(thread, NULL))
		return 1;
	roctx_range_id_t unknown[] = {0, 1, handed, kept + (1 << 20), kept ^ 0x4000, 1ull << 63, ~0ull};
	for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
		roctxRangeStop(unknown[i]);
	roctxMark("last");
	roctxRangeStop(kept);
	printf("%d\n", roctxRangePop());
	return 0;
}
