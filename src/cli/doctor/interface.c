/* Whether other hosts can reach the interface that control links would use. */
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "cli/doctor/check.h"
#include "cli/nccl_conf.h"
#include "control/endpoint.h"
#include "control/interface.h"

/* Docker, libvirt, Podman, LXC and Kubernetes give these the same address on every host. */
static bool is_for_this_host_alone(const struct ifaddrs *interface)
{
	static const char *const names[] = { "docker[0-9]*", "docker_gwbridge", "br-????????????",
					     "virbr[0-9]*",  "podman[0-9]*",    "cni-podman*",
					     "lx[cd]br*",    "nodelocaldns",    "kube-ipvs*" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(names); i++) {
		if (!fnmatch(names[i], interface->ifa_name, 0))
			return true;
	}
	return interface->ifa_flags & IFF_LOOPBACK;
}

/* A server's link to its BMC has such an IPv4 address. */
static bool is_link_local(const struct ifaddrs *interface)
{
	const struct rw_endpoint endpoint = rw_endpoint_from(interface->ifa_addr);

	return rw_endpoint_is_link_local(&endpoint) ||
	       !strncmp(rw_endpoint_ip(&endpoint).text, "169.254.", strlen("169.254."));
}

/* One that NCCL_SOCKET_IFNAME asks for, and that would do if it ran. */
static const struct ifaddrs *find_idle(const struct ifaddrs *all)
{
	struct rw_name_list list;

	rw_name_list_parse(rw_settings.socket_ifname, &list);
	while (all && !(rw_interface_has_address(all) && !(all->ifa_flags & IFF_RUNNING) &&
			!is_for_this_host_alone(all) &&
			rw_name_list_allows(&list, all->ifa_name, RW_ANY_PORT)))
		all = all->ifa_next;
	return all;
}

static void suggest_another(const struct ifaddrs *all, struct rw_why *fix)
{
	const struct ifaddrs *idle = find_idle(all);
	char names[256] = " ", word[IF_NAMESIZE + 2];

	for (; all; all = all->ifa_next) {
		snprintf(word, sizeof(word), " %s ", all->ifa_name);
		if (rw_interface_has_address(all) && all->ifa_flags & IFF_RUNNING &&
		    !is_for_this_host_alone(all) && !is_link_local(all) && !strstr(names, word))
			rw_append(names, sizeof(names), "%s", word + 1);
	}
	names[strlen(names) - 1] = '\0';
	if (idle && (!*names || rw_settings.socket_ifname))
		rw_why_write(fix,
			     idle->ifa_flags & IFF_UP ? "%s has no carrier: check its cable."
						      : "%s is down: bring it up.",
			     idle->ifa_name);
	else if (!*names)
		rw_why_write(fix,
			     "No interface here has an address that other hosts can reach: bring "
			     "one up, or give the container one%s.",
			     rw_settings.socket_family ? ", or remove NCCL_SOCKET_FAMILY" : "");
	else if (rw_settings.socket_ifname)
		rw_why_write(fix,
			     "Change NCCL_SOCKET_IFNAME in %s to one that every host can reach:%s.",
			     rw_nccl_conf_place("NCCL_SOCKET_IFNAME"), names);
	else
		rw_why_write(fix, "Set NCCL_SOCKET_IFNAME to one that every host can reach:%s.",
			     names);
}

static void judge(struct rw_check *check, const struct ifaddrs *chosen, const char *address,
		  const char *fix)
{
	/* Whoever names the loopback interface means a job on one host. */
	const bool meant = rw_settings.socket_ifname && chosen->ifa_flags & IFF_LOOPBACK;

	if (is_for_this_host_alone(chosen))
		rw_check_find(check, meant ? RW_SEVERITY_NOTE : RW_SEVERITY_WARNING,
			      "interface-local", fix, "No other host can reach %s%s.",
			      chosen->ifa_name,
			      chosen->ifa_flags & IFF_LOOPBACK
				      ? ""
				      : ", which is for this host's containers or guests");
	else if (is_link_local(chosen))
		rw_check_find(check, RW_SEVERITY_WARNING, "interface-link-local", fix,
			      "Control links would use %s with the link-local address %s, which no "
			      "host beyond its own "
			      "link can reach.",
			      chosen->ifa_name, address);
}

void rw_check_interface(struct rw_check *check)
{
	const struct ifaddrs *chosen;
	struct ifaddrs *all = NULL;
	struct rw_endpoint endpoint;
	struct rw_why why, fix;

	getifaddrs(&all);
	chosen = rw_interface_choose(all, &why);
	suggest_another(all, &fix);
	rw_check_fact(check, "interface", rw_json_text(chosen ? chosen->ifa_name : NULL));
	if (!chosen) {
		rw_check_fact(check, "address", json_null());
		rw_check_find(check, RW_SEVERITY_PROBLEM, "no-interface", fix.text, "%s", why.text);
		return;
	}
	endpoint = rw_endpoint_from(chosen->ifa_addr);
	rw_check_fact(check, "address", rw_json_text(rw_endpoint_ip(&endpoint).text));
	rw_check_line(check, "Control links use %s (%s).", chosen->ifa_name,
		      rw_endpoint_ip(&endpoint).text);
	judge(check, chosen, rw_endpoint_ip(&endpoint).text, fix.text);
}
