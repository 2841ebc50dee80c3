/* The ledger, for Python. */
#include "ledger.h"

void torture_work(long records)
{
	if (!ledger)
		open_ledger();
	work(records);
}
