/* many_names COUNT: markers of all three sorts, no two with the same text. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
	char name[] = "n00000000";

	for (long i = 0, end = atol(arguments[count - 1]); i < end; i++) {
		for (char *digit = &name[sizeof name - 2]; ++*digit > '9'; digit--)
			*digit = '0';
		if (i % 3 == 0) {
			roctxMark(name);
		} else if (i % 3 == 1) {
			roctxRangePush(name);
			roctxRangePop();
		} else {
			roctxRangeStop(roctxRangeStart(name));
		}
	}
	return 0;
}
