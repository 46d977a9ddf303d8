#include "symbols.h"

#include "standin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static Elf *elf;
static Elf_Data *table;
static size_t names;
static char *base;

void symbols_open(void *nccl)
{
	struct link_map *library;
	GElf_Shdr header;
	int fd;

	if (dlinfo(nccl, RTLD_DI_LINKMAP, &library))
		standin_die("cannot find libnccl's file: %s", dlerror());
	base = (char *)library->l_addr;
	fd = open(library->l_name, O_RDONLY | O_CLOEXEC);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!elf)
		standin_die("cannot read %s: %s", library->l_name, elf_errmsg(-1));
	close(fd);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			table = elf_getdata(section, NULL);
			names = header.sh_link;
			return;
		}
	}
	standin_die("%s is stripped; use a build as NVIDIA ships it", library->l_name);
}

bool symbol_at(int index, struct symbol *symbol)
{
	GElf_Sym entry;

	if (!gelf_getsym(table, index, &entry))
		return false;
	*symbol = (struct symbol){
		.name = elf_strptr(elf, names, entry.st_name),
		.address = entry.st_shndx == SHN_UNDEF ? NULL : base + entry.st_value,
		.size = entry.st_size,
		.is_function = GELF_ST_TYPE(entry.st_info) == STT_FUNC,
	};
	return true;
}

struct symbol symbol_named(const char *name)
{
	struct symbol symbol;

	for (int i = 0; symbol_at(i, &symbol); i++)
		if (strcmp(symbol.name, name) == 0)
			return symbol;
	return (struct symbol){ .name = name };
}
