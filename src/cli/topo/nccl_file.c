#include "cli/topo/nccl_file.h"

#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/inventory.h"

#define DEFAULT_PATH "/var/run/nvidia-topologyd/virtualTopology.xml"
#define BLANKS " \r\n"

struct reader {
	XML_Parser parser;
	struct rw_nccl_place place;
	unsigned pci_depth;
	bool in_tag;
};

static struct rw_nccl_file file;
static json_t *places; /* by busid or by the name of a net; NCCL compares both as text */

static void refuse(struct reader *reader, const char *what)
{
	if (file.state != RW_NCCL_FILE_READ)
		return;
	file.state = RW_NCCL_FILE_REFUSED;
	rw_why_write(&file.flaw, "has %s in line %lu", what,
		     (unsigned long)XML_GetCurrentLineNumber(reader->parser));
	XML_StopParser(reader->parser, XML_FALSE);
}

/* NCCL's parser knows only a part of XML. */
static void check_spelling(void *context, const char *text, int length)
{
	struct reader *reader = context;

	for (const char *at = text; at < text + length; at++) {
		if (*at == '\t')
			refuse(reader, "a tab");
		else if (reader->in_tag && (*at == '\n' || *at == '\r'))
			refuse(reader, "a line break inside a tag");
		else if (!reader->in_tag && !strchr(BLANKS, *at))
			refuse(reader, *at == '<' ? "a declaration" : "text outside a tag");
	}
}

static void skip_comment(void *context, const char *text)
{
	(void)context, (void)text;
}

static const char *attribute(const char **attributes, const char *name)
{
	while (*attributes && strcmp(*attributes, name) != 0)
		attributes += 2;
	return *attributes ? attributes[1] : "";
}

static void remember(const char *key, const struct rw_nccl_place *place)
{
	json_object_set_new(places, key,
			    json_pack("[i, I]", place->numa_node, (json_int_t)place->top));
}

static void open_element(void *context, const char *name, const char **attributes)
{
	struct reader *reader = context;

	reader->in_tag = true;
	XML_DefaultCurrent(reader->parser);
	reader->in_tag = false;

	if (!strcmp(name, "system") && strtol(attribute(attributes, "version"), NULL, 0) != 1)
		refuse(reader, "a system without version=\"1\"");
	if (!strcmp(name, "cpu"))
		reader->place.numa_node = (int)strtol(attribute(attributes, "numaid"), NULL, 0);
	if (!strcmp(name, "net"))
		remember(attribute(attributes, "name"), &reader->place);
	if (!strcmp(name, "pci")) {
		if (!reader->pci_depth++)
			reader->place.top = XML_GetCurrentByteIndex(reader->parser);
		remember(attribute(attributes, "busid"), &reader->place);
	}
}

static void close_element(void *context, const char *name)
{
	struct reader *reader = context;

	if (!strcmp(name, "pci") && !--reader->pci_depth)
		reader->place.top = RW_NO_TOP;
}

static void parse(FILE *input, struct reader *reader)
{
	char block[4096];
	size_t length = fread(block, 1, sizeof(block), input);

	if (!length) { /* to NCCL that is as good as no file */
		file.state = RW_NCCL_FILE_NONE;
		return;
	}
	if (*block != '<' && !strchr(BLANKS, *block))
		refuse(reader, "a byte-order mark or other text before the first tag");
	while (file.state == RW_NCCL_FILE_READ &&
	       XML_Parse(reader->parser, block, (int)length, !length) == XML_STATUS_OK) {
		if (!length)
			return;
		length = fread(block, 1, sizeof(block), input);
	}
	if (file.state != RW_NCCL_FILE_READ)
		return;
	file.state = RW_NCCL_FILE_MALFORMED;
	rw_why_write(&file.flaw, "is not XML (%s, in line %lu)",
		     XML_ErrorString(XML_GetErrorCode(reader->parser)),
		     (unsigned long)XML_GetCurrentLineNumber(reader->parser));
}

const struct rw_nccl_file *rw_nccl_file(void)
{
	struct reader reader = { .place = { -1, RW_NO_TOP } };
	FILE *input;

	if (file.path)
		return &file;
	file.path = getenv("NCCL_TOPO_FILE") ?: DEFAULT_PATH;
	input = fopen(file.path, "re");
	if (!input)
		return &file;
	places = json_object();
	reader.parser = XML_ParserCreate("ISO-8859-1"); /* any byte will do in a comment */
	if (reader.parser) {
		file.state = RW_NCCL_FILE_READ;
		XML_SetUserData(reader.parser, &reader);
		XML_SetElementHandler(reader.parser, open_element, close_element);
		XML_SetCommentHandler(reader.parser, skip_comment);
		XML_SetDefaultHandler(reader.parser, check_spelling);
		parse(input, &reader);
		XML_ParserFree(reader.parser);
	}
	fclose(input);
	return &file;
}

bool rw_nccl_file_place_of_net(const char *name, struct rw_nccl_place *place)
{
	json_int_t top;

	if (rw_nccl_file()->state != RW_NCCL_FILE_READ ||
	    json_unpack(json_object_get(places, name), "[i, I]", &place->numa_node, &top))
		return false;
	place->top = top;
	return true;
}

bool rw_nccl_file_place_of(rw_pci_id pci, struct rw_nccl_place *place)
{
	char text[RW_PCI_TEXT_BYTES];

	return rw_nccl_file_place_of_net(rw_pci_text(pci, text), place);
}
