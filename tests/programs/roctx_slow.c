/* A range whose text is gone by the time that it ends. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
	static char text[] = "sleeping";

	roctxRangePush(text);
	strcpy(text, "changed");
	usleep(5000);
	roctxRangePop();
}
