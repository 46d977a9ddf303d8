#include "dl/nccl_release.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>

static const struct link_map *object_at(const void *address)
{
	void *object = NULL;
	Dl_info info;

	return address && dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

int rw_nccl_release_at(const void *address)
{
	const struct link_map *object = object_at(address);
	void *handle = object ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	int (*get_version)(int *version);
	int release = RW_UNKNOWN_RELEASE;

	if (!handle)
		return RW_UNKNOWN_RELEASE;
	/* dlsym searches the object's dependencies too, where another NCCL may be. */
	get_version = (int (*)(int *))dlsym(handle, "ncclGetVersion");
	if (!get_version || object_at((const void *)get_version) != object || get_version(&release))
		release = RW_UNKNOWN_RELEASE;
	dlclose(handle);
	return release;
}
