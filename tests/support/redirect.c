#include "support/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* glibc has already added the load address to the pointers in the dynamic section. */
static uintptr_t dynamic_entry(const struct link_map *library, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag)
			return entry->d_un.d_ptr;
	}
	return 0;
}

static bool patch(const struct link_map *library, Elf64_Sxword table, Elf64_Sxword size,
		  const char *function, void *replacement)
{
	const Elf64_Rela *relocations = (const Elf64_Rela *)dynamic_entry(library, table);
	const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_entry(library, DT_SYMTAB);
	const char *names = (const char *)dynamic_entry(library, DT_STRTAB);
	const uintptr_t page = getauxval(AT_PAGESZ);
	bool found = false;

	if (!relocations || !symbols || !names)
		return false;
	for (size_t i = 0; i < dynamic_entry(library, size) / sizeof(*relocations); i++) {
		const uintptr_t slot = library->l_addr + relocations[i].r_offset;
		const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];

		if (strcmp(names + symbol->st_name, function) != 0)
			continue;
		assert_int_equal(mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE), 0);
		*(void **)slot = replacement;
		found = true;
	}
	return found;
}

bool redirect(const struct end *end, const char *function, void *replacement)
{
	struct link_map *library = NULL;
	Dl_info info;

	check(dladdr1(end->net.table.any, &info, (void **)&library, RTLD_DL_LINKMAP) && library,
	      "the plugin's table is in no library");
	return patch(library, DT_JMPREL, DT_PLTRELSZ, function, replacement) |
	       patch(library, DT_RELA, DT_RELASZ, function, replacement);
}
