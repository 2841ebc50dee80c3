/* hsa_idle: runs some kernels, and then requires that all its other threads go to sleep. */
#include "hsa_common.h"

#include <glob.h>

static int running_threads(void)
{
	glob_t files;
	int count = 0;

	REQUIRE(glob("/proc/self/task/*/stat", 0, NULL, &files) == 0);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");
		char state = 0;

		if (!file)
			continue;
		count += fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state == 'R';
		fclose(file);
	}
	globfree(&files);
	return count;
}

int main(int argc, char **argv)
{
	enum { CALM_LOOKS = 10, MAX_LOOKS = 10000 };
	int calm = 0;

	REQUIRE(argc == 1);
	start_hsa();
	struct launcher launcher = prepare_launcher(argv[0], &gpus[0], 256);
	for (int i = 0; i < 20; i++) {
		launch(&launcher, NO_SIGNAL);
		finish_queue(launcher.queue);
	}
	for (int looks = 0; calm < CALM_LOOKS; looks++) {
		REQUIRE(looks < MAX_LOOKS);
		usleep(1000);
		calm = running_threads() == 1 ? calm + 1 : 0;
	}
}
