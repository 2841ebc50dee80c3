/* Lets a Python program produce counted records. */
#include "counts.h"

void torture_work(long records)
{
	if (!counts)
		open_counts();
	work(records);
}
