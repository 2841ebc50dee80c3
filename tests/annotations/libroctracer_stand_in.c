/* Stands in for AMD's roctracer, which neither Debian nor conda-forge has. It reaches ROCTx the
 * same way: through the first loaded file whose name starts with libroctx64.so. */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void (*callback_t)(uint32_t domain, uint32_t call, const void *data, void *argument);

static callback_t callback;
static void *callback_argument;

static int report(uint32_t domain, uint32_t call, void *data)
{
	callback(domain, call, data, callback_argument);
	return 0;
}

static int find_roctx(struct dl_phdr_info *object, size_t size, void *path)
{
	(void)size;
	*(const char **)path = object->dlpi_name;
	return strstr(object->dlpi_name, "/libroctx64.so") != NULL;
}

int roctracer_enable_domain_callback(uint32_t domain, callback_t function, void *argument)
{
	const char *path;

	(void)domain;
	if (!dl_iterate_phdr(find_roctx, &path))
		return -1;
	callback = function;
	callback_argument = argument;
	((void (*)(void *))dlsym(dlopen(path, RTLD_LAZY), "roctxRegisterTracerCallback"))(report);
	return 0;
}

int roctracer_open_pool_expl(void)
{
	return 0;
}

const char *roctracer_error_string(void)
{
	return "";
}

void roctracer_start(void)
{
	puts("roctracer_start");
}

void roctracer_stop(void)
{
	puts("roctracer_stop");
}
