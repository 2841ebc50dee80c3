/* A library that is unloaded, and whose address another copy then takes. */
#include "spin.h"

FRAME void call_from_library(void (*function)(void))
{
	function();
}
