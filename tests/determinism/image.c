#include "determinism/image.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "determinism/world.h"

/* How much of the file the loader maps. */
static size_t loaded_size(int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;
	size_t size = 0;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return 0;
	for (size_t i = 0; i < header.e_phnum; i++) {
		off_t at = (off_t)(header.e_phoff + i * sizeof(segment));

		if (pread(fd, &segment, sizeof(segment), at) == sizeof(segment))
			size = RW_MAX(size, segment.p_offset + segment.p_filesz);
	}
	return size;
}

/* Named by the process id, so that a debugger or a sanitizer can read its symbols. */
static void *open_copy(const char *path, bool with_symbols)
{
	int from = open(path, O_RDONLY | O_CLOEXEC);
	int copy = memfd_create("plugin", MFD_CLOEXEC);
	char name[64];
	void *library;
	size_t left;
	ssize_t sent;

	if (from < 0 || copy < 0)
		world_fail("cannot copy %s: %m", path);
	left = with_symbols ? RW_GIB : loaded_size(from);
	while ((sent = sendfile(copy, from, NULL, left)) > 0)
		left -= (size_t)sent;
	close(from);
	snprintf(name, sizeof(name), "/proc/%d/fd/%d", getpid(), copy);
	library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		world_fail("cannot load %s: %s", path, dlerror());
	return library;
}

/* The real ones would block the only thread, or bring in real time. */
static bool needs_fake(const char *name)
{
	static const char *const prefixes[] = { "pthread_", "sem_",     "clock_",
						"epoll_",   "timerfd_", "poll",
						"sched_",   "usleep",   "nanosleep" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

static void *fake_for(const char *name)
{
	const struct fake *tables[] = { machine_fakes, thread_fakes, memory_fakes,
					system_fakes,  file_fakes,   tcp_fakes,
					verbs_fakes,   folder_fakes, record_fakes };

	for (size_t i = 0; i < RW_ARRAY_SIZE(tables); i++)
		for (const struct fake *fake = tables[i]; fake->name; fake++)
			if (!strcmp(fake->name, name))
				return fake->function;
	if (needs_fake(name))
		world_fail("the plugin now calls %s: add a fake of it to tests/determinism", name);
	return NULL;
}

/* glibc has made the addresses among these absolute. */
static uintptr_t dynamic_entry(const struct link_map *map, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

static void rebind(const struct link_map *map, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
	const ElfW(Rela) *relocations = (void *)dynamic_entry(map, table_tag);
	const ElfW(Sym) *symbols = (void *)dynamic_entry(map, DT_SYMTAB);
	const char *names = (void *)dynamic_entry(map, DT_STRTAB);
	size_t count = dynamic_entry(map, size_tag) / sizeof(*relocations);

	for (size_t i = 0; relocations && symbols && names && i < count; i++) {
		void *fake = fake_for(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name);

		if (fake)
			*(void **)(map->l_addr + relocations[i].r_offset) = fake;
	}
}

/* Finds the writable segments of the object whose base is in image->data. */
static int find_data(struct dl_phdr_info *info, size_t size, void *argument)
{
	struct image *image = argument;
	uintptr_t start = UINTPTR_MAX, end = 0;

	if (info->dlpi_addr != (uintptr_t)image->data)
		return 0;
	for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum;
	     at++) {
		if (at->p_type == PT_LOAD && (at->p_flags & PF_W)) {
			start = RW_MIN(start, at->p_vaddr & -(uintptr_t)getpagesize());
			end = RW_MAX(end, at->p_vaddr + at->p_memsz);
		}
	}
	image->data += start;
	image->size = RW_ROUND_UP(end - start, sizeof(uint64_t));
	return 1;
}

/* A sanitizer would stop memcpy at the red zones between variables. */
__attribute__((no_sanitize("address"))) static void copy_words(void *to, const void *from,
							       size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	for (size_t i = 0; i < size / sizeof(uint64_t); i++)
		((volatile uint64_t *)to)[i] = ((const uint64_t *)from)[i];
#else
	memcpy(to, from, size);
#endif
}

const void *image_table(const struct image *image, int abi)
{
	char name[32];

	snprintf(name, sizeof(name), "ncclNetPlugin_v%d", abi);
	return dlsym(image->library, name);
}

void image_load(struct image *image, const char *path, bool with_symbols)
{
	struct link_map *map;

	image->library = open_copy(path, with_symbols);
	if (!image_table(image, 12) || dlinfo(image->library, RTLD_DI_LINKMAP, &map))
		world_fail("%s is no NCCL network plugin", path);
	image->data = (char *)map->l_addr;
	dl_iterate_phdr(find_data, image);
	image->pristine = malloc(image->size);
	if (!image->pristine || mprotect(image->data, image->size, PROT_READ | PROT_WRITE))
		world_fail("cannot rebind %s: %m", path);
	rebind(map, DT_RELA, DT_RELASZ);
	rebind(map, DT_JMPREL, DT_PLTRELSZ);
	copy_words(image->pristine, image->data, image->size);
}

void image_reset(const struct image *image)
{
	copy_words(image->data, image->pristine, image->size);
}
