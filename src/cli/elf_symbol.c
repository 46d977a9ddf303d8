#include "cli/elf_symbol.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static int search_section(Elf *elf, Elf_Scn *section, const char *name, GElf_Addr *value)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
		return -ENOENT;
	data = elf_getdata(section, NULL);
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);

		if (found && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT &&
		    symbol.st_shndx != SHN_UNDEF && !strcmp(found, name)) {
			*value = symbol.st_value;
			return 0;
		}
	}
	return -ENOENT;
}

static int search_file(const char *path, const char *name, GElf_Addr *value)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf_Scn *section = NULL;
	int err = -ENOENT;
	Elf *elf;

	if (fd < 0)
		return -errno;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	while (err && (section = elf_nextscn(elf, section)))
		err = search_section(elf, section, name, value);
	elf_end(elf);
	close(fd);
	return err;
}

static const struct link_map *map_of(void *library)
{
	struct link_map *map = NULL;

	return dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) ? NULL : map;
}

int rw_elf_find_object(void *library, const char *name, const void **address)
{
	const struct link_map *map = map_of(library);
	GElf_Addr value = 0;
	int err = map ? search_file(map->l_name, name, &value) : -EINVAL;

	if (!err)
		*address = (const void *)(map->l_addr + value);
	return err;
}

const char *rw_elf_path(void *library)
{
	const struct link_map *map = map_of(library);

	return map ? map->l_name : "";
}
