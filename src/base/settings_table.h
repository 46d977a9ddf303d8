/* The table behind rw_settings. The parser, the manual's page and the command all read it. */
#ifndef RW_BASE_SETTINGS_TABLE_H
#define RW_BASE_SETTINGS_TABLE_H

#include <stddef.h>

#include "base/settings.h"

#define RW_OWN_PREFIX "NCCL_RAILWEAVE_"

enum rw_setting_type {
	RW_SETTING_SWITCH,     /* bool */
	RW_SETTING_MODE,       /* int, where 0 is off */
	RW_SETTING_NUMBER,     /* int */
	RW_SETTING_CAPPED,     /* int; more than the maximum gives the maximum */
	RW_SETTING_TIMEOUT,    /* int; a verbs timeout code */
	RW_SETTING_CHOICE,     /* int */
	RW_SETTING_TEXT,       /* const char * */
	RW_SETTING_LIST,       /* const char *, for rw_name_list_parse() */
	RW_SETTING_RANGE,      /* struct rw_address_range */
	RW_SETTING_NOT_NEEDED, /* no field; help says why */
	RW_SETTING_FOREIGN,    /* no field; some other part of NCCL reads it */
};

struct rw_choice {
	const char *word;
	int value;
};

struct rw_setting {
	const char *name;
	const char *help;
	const char *default_text;        /* NULL: the fallback speaks for itself */
	const struct rw_choice *choices; /* ends with a NULL word */
	size_t offset;
	enum rw_setting_type type;
	int fallback;
	int min;
	int max;
};

struct rw_setting_group {
	const char *title;
	const struct rw_setting *settings;
	size_t count;
};

/* Ends with a NULL title. */
extern const struct rw_setting_group rw_setting_groups[];

/* Walks every group. NULL past the end. */
const struct rw_setting *rw_setting_at(size_t index);

/* "0 to 31", "read or cuda" */
void rw_setting_describe_values(const struct rw_setting *setting, char *text, size_t size);
void rw_setting_describe_default(const struct rw_setting *setting, char *text, size_t size);

/* Sets the field from text, which may be NULL, and notes what is wrong with it. */
void rw_setting_parse(const struct rw_setting *setting, const char *text);

/* Frees the room of every string that was parsed. */
void rw_setting_forget_strings(void);

/* Only while no other thread uses the notes. */
void rw_settings_forget_notes(void);

/* Notes values that point at nothing, or defeat each other. Settles gdr_level. */
void rw_settings_check(void);

/* Notes a variable, given as "NAME=value", that seems meant for us but is not in the table. */
void rw_setting_check_name(const char *variable);

#endif
