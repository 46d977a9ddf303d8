#include "determinism/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "determinism/image.h"
#include "determinism/process.h"

#define ROOTS_FOLDER RW_ROOTS_PLACE "/railweave-0"
#define RECORDS_FOLDER RW_USERS_PLACE "/railweave-0"
#define BOOT_ID "00000000-0000-0000-0000-000000000000"

/* No call here gives the processor away, so these serve every process. */
static struct listing {
	int next;
	struct dirent entry;
} of_place, of_folder;

void drain_port(int host, int nic, bool drained)
{
	world_trace("FAULT %s h%d:n%d", drained ? "drain" : "undo the drain of", host, nic);
	processes[host].drained_nics &= ~(UINT64_C(1) << nic);
	processes[host].drained_nics |= (uint64_t)drained << nic;
}

static int fake_stat(const char *path, struct stat *info)
{
	*info = (struct stat){ .st_mode = S_IFDIR | 0755 };
	if ((task_process()->drained_nics && !strncmp(path, ROOTS_FOLDER, strlen(path))) ||
	    !strncmp(path, RECORDS_FOLDER, strlen(path)))
		return 0;
	errno = ENOENT;
	return -1;
}

static struct listing *fake_opendir(const char *path)
{
	struct listing *listing = strcmp(path, ROOTS_FOLDER) ? &of_place : &of_folder;
	struct stat info;

	listing->next = 0;
	errno = ENOENT;
	return !strcmp(path, RW_USERS_PLACE) || fake_stat(path, &info) ? NULL : listing;
}

static struct dirent *fake_readdir(struct listing *listing)
{
	char *name = listing->entry.d_name;

	if (listing == &of_place) {
		sprintf(name, "%s", strrchr(ROOTS_FOLDER, '/') + 1);
		return listing->next++ ? NULL : &listing->entry;
	}
	while (listing->next < MAX_NICS && !(task_process()->drained_nics >> listing->next & 1))
		listing->next++;
	if (listing->next == MAX_NICS)
		return NULL;
	sprintf(name, "drain.1." BOOT_ID ".n%d:1", listing->next++);
	return &listing->entry;
}

static int fake_closedir(struct listing *listing)
{
	return 0;
}

static FILE *fake_fopen(const char *path, const char *mode)
{
	static char boot_id[] = BOOT_ID "\n";

	errno = ENOENT;
	return strstr(path, "/boot_id") ? fmemopen(boot_id, strlen(boot_id), "r") : NULL;
}

const struct fake folder_fakes[] = {
	FAKE(stat),  FAKE(opendir),          FAKE(readdir), FAKE(closedir),
	FAKE(fopen), { "lstat", fake_stat }, { NULL },
};
