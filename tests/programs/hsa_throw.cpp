/* Throws from a callback, through the HSA call that runs it, and then makes another call. */
#include <cstdio>
#include <hsa/hsa.h>

int main()
{
	uint16_t major;

	if (hsa_init() != HSA_STATUS_SUCCESS)
		return 1;
	try {
		hsa_iterate_agents([](hsa_agent_t, void *) -> hsa_status_t { throw 7; }, nullptr);
	} catch (int thrown) {
		std::printf("caught %d\n", thrown);
	}
	return hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &major) || hsa_shut_down();
}
