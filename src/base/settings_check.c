/*
 * Valid values that point at nothing, or defeat each other. Those that NCCL itself reads are taken
 * as it takes them, with any blanks or quotes.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings_table.h"

#define doubt(name, ...) rw_settings_note(RW_NOTE_DOUBTFUL, name, __VA_ARGS__)

static bool is_set(const char *name)
{
	const char *text = getenv(name);

	return text && *text;
}

static const char *unlike_nccl(const char *typed, const char *tidied)
{
	return strcmp(typed, tidied) != 0 ? " NCCL keeps blanks, quotes and carriage returns." : "";
}

static void check_topology_file(void)
{
	const char *path = getenv("NCCL_TOPO_FILE");
	const char *flaw = NULL;
	struct stat info;

	if (!rw_settings.topology_file || !path)
		return;
	if (stat(path, &info) || access(path, R_OK))
		flaw = rw_errno_text(errno);
	else if (S_ISDIR(info.st_mode))
		flaw = "it is a folder";
	else if (S_ISREG(info.st_mode) && !info.st_size)
		flaw = "it is empty";
	if (flaw)
		doubt("NCCL_TOPO_FILE",
		      "NCCL_TOPO_FILE=%.200s gives no topology (%s), so NCCL goes by the PCI tree "
		      "that it sees, which in a virtual machine may turn GPUDirect off.%s Put the "
		      "file where the job runs, or unset it.",
		      path, flaw, unlike_nccl(path, rw_settings.topology_file));
}

static enum rw_gdr_level parse_gdr_level(const char *text)
{
	static const struct rw_choice words[] = {
		{ "LOC", RW_GDR_OFF }, { "NVL", RW_GDR_OFF }, { "NVB", RW_GDR_OFF },
		{ "C2C", RW_GDR_OFF }, { "PIX", RW_GDR_PIX }, { "PXB", RW_GDR_PXB },
		{ "P2C", RW_GDR_P2C }, { "PXN", RW_GDR_PXN }, { "PHB", RW_GDR_PHB },
		{ "SYS", RW_GDR_SYS },
	};
	static const enum rw_gdr_level numbers[] = { RW_GDR_OFF, RW_GDR_PIX, RW_GDR_PXB, RW_GDR_PHB,
						     RW_GDR_SYS };

	for (size_t i = 0; i < RW_ARRAY_SIZE(words); i++)
		if (!strcmp(text, words[i].word))
			return (enum rw_gdr_level)words[i].value;
	if (*text < '0' || *text > '9')
		return RW_GDR_AUTOMATIC;
	return numbers[RW_MIN(strtoul(text, NULL, 0), RW_ARRAY_SIZE(numbers) - 1)];
}

static void check_gpudirect(void)
{
	const char *level = rw_settings.gdr_level_text ? getenv("NCCL_NET_GDR_LEVEL") : NULL;

	rw_settings.gdr_level = level ? parse_gdr_level(level) : RW_GDR_AUTOMATIC;
	if (level && rw_settings.gdr_level == RW_GDR_AUTOMATIC)
		rw_settings_note(
			RW_NOTE_BAD_VALUE, "NCCL_NET_GDR_LEVEL",
			"NCCL_NET_GDR_LEVEL=%.80s is not understood, so NCCL ignores it.%s "
			"Valid: LOC, PIX, PXB, P2C, PXN, PHB or SYS, in capitals.",
			level, unlike_nccl(level, rw_settings.gdr_level_text));
	if (rw_settings.gdr_level == RW_GDR_OFF)
		doubt("NCCL_NET_GDR_LEVEL",
		      "NCCL_NET_GDR_LEVEL=%.80s turns GPUDirect off, so all data is copied through "
		      "host memory. Unless that is meant, unset it.",
		      rw_settings.gdr_level_text);
	else if (!rw_settings.gdr_read)
		doubt("NCCL_NET_GDR_READ",
		      "NCCL_NET_GDR_READ=0 turns GPUDirect off for sending, so that data is copied "
		      "through host memory. Unless that is meant, unset it.");
	if (is_set("NCCL_IB_GDR_LEVEL") && !level)
		doubt("NCCL_IB_GDR_LEVEL",
		      "NCCL_IB_GDR_LEVEL is an old name, which NCCL no longer reads. Write "
		      "NCCL_NET_GDR_LEVEL.");
}

/* NCCL compares only as many letters as its own word has. */
static bool is_merge_level(const char *text, const char *const *words)
{
	while (*words && strncmp(text, *words, strlen(*words)) != 0)
		words++;
	return *words;
}

static void check_merging(void)
{
	static const char *const levels[] = { "LOC", "PORT", "PIX", "PXB", "P2C",
					      "PXN", "PHB",  "SYS", NULL };
	const char *level = rw_settings.merge_level ? getenv("NCCL_NET_MERGE_LEVEL") : NULL;

	if (level && !is_merge_level(level, levels))
		rw_settings_note(RW_NOTE_BAD_VALUE, "NCCL_NET_MERGE_LEVEL",
				 "NCCL_NET_MERGE_LEVEL=%.80s is not understood, so NCCL fuses no "
				 "ports.%s Valid: LOC, PORT, PIX, PXB, P2C, PXN, PHB or SYS, in "
				 "capitals.",
				 level, unlike_nccl(level, rw_settings.merge_level));
	else if (level && !rw_settings.merge_nics && is_merge_level(level, levels + 1))
		doubt("NCCL_NET_MERGE_LEVEL",
		      "NCCL_NET_MERGE_LEVEL=%.80s has no effect, as NCCL_IB_MERGE_NICS=0 forbids "
		      "fusing. Unset one of them.",
		      rw_settings.merge_level);
	if (!rw_settings.merge_nics && rw_settings.force_merge &&
	    strchr(rw_settings.force_merge, ','))
		doubt("NCCL_NET_FORCE_MERGE", "NCCL_NET_FORCE_MERGE asks for what "
					      "NCCL_IB_MERGE_NICS=0 forbids, so NCCL will "
					      "fail to start (from 2.24). Unset one of them.");
}

static void check_interface(void)
{
	if (rw_settings.socket_ifname && !rw_settings.socket_ifname[1])
		doubt("NCCL_SOCKET_IFNAME",
		      "NCCL_SOCKET_IFNAME=%s is ignored, as NCCL ignores a value of one character. "
		      "Give more of the name.",
		      rw_settings.socket_ifname);
}

static void check_partition(void)
{
	if (rw_settings.pkey_value > 0 && rw_settings.pkey_index >= 0)
		doubt("NCCL_IB_PKEY", "NCCL_IB_PKEY is ignored, as NCCL_IB_PKEY_VALUE is set too. "
				      "Unset one of them.");
}

/* A short grace period is a choice. It is a mistake only beside a timeout that was raised. */
static void check_times(void)
{
	double budget = rw_retry_budget_seconds();

	if (!rw_settings.recovery)
		return;
	if (budget > RW_USUAL_RETRY_SECONDS && budget > rw_settings.grace_seconds)
		doubt(RW_OWN_PREFIX "GRACE_SECONDS",
		      RW_OWN_PREFIX
		      "GRACE_SECONDS=%d ends an outage before the %.0f s that "
		      "NCCL_IB_TIMEOUT=%d asks the NIC to keep trying. Unset it, and it "
		      "follows the timeout.",
		      rw_settings.grace_seconds, budget, rw_settings.timeout);
	if (rw_settings.stall_ms / 1000 >= rw_settings.grace_seconds)
		doubt(RW_OWN_PREFIX "STALL_MS",
		      RW_OWN_PREFIX "STALL_MS=%d is as long as the grace period of %d s, so a path "
				    "that stalls is not replaced in time. Lower it.",
		      rw_settings.stall_ms, rw_settings.grace_seconds);
}

static bool has_note(const char *name)
{
	const struct rw_setting_note *note;

	for (unsigned i = 0; (note = rw_settings_note_at(i)); i++)
		if (!strcmp(note->name, name))
			return true;
	return false;
}

static void doubt_if_defeated(bool defeated, const char *name, const char *by)
{
	if (defeated && is_set(name) && !has_note(name))
		doubt(name, "%s has no effect, as " RW_OWN_PREFIX "%s. Unset one of them.", name,
		      by);
}

static void check_recovery(void)
{
	bool off = !rw_settings.recovery;

	doubt_if_defeated(off && rw_settings.borrow != RW_BORROW_NONE, RW_OWN_PREFIX "BORROW",
			  "RECOVERY is 0");
	doubt_if_defeated(off, RW_OWN_PREFIX "STALL_MS", "RECOVERY is 0");
	doubt_if_defeated(rw_settings.borrow_ll128 && (off || rw_settings.borrow == RW_BORROW_NONE),
			  RW_OWN_PREFIX "BORROW_LL128", off ? "RECOVERY is 0" : "BORROW is none");
}

void rw_settings_check(void)
{
	check_topology_file();
	check_gpudirect();
	check_merging();
	check_interface();
	check_partition();
	check_times();
	check_recovery();
}
