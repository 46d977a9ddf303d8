# shellcheck shell=bash
# What the tests of the railweave command share.

# shellcheck source=tests/support/cases.bash
source "$RW_SRCDIR/tests/support/cases.bash"

PATH=$RW_SRCDIR/build/programs/usr/bin:$PATH # where scripts/test unpacks Prometheus
command -v jq >/dev/null || bed_unavailable 'it needs jq'

railweave=$RW_BUILDDIR/railweave
# shellcheck disable=SC2034
plugin_folder=$RW_BUILDDIR/src/abi/.libs mocks=$RW_BUILDDIR/tests/toolkit/.libs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The machine's own settings must not reach the cases.
unset "${!NCCL_@}" VIRTUAL_ENV CONDA_PREFIX
export HOME=$work NCCL_CONF_FILE=/dev/null NCCL_SOCKET_IFNAME=lo

# fabric LINE...
# Writes the fabric file for the commands below. The first line usually starts a host.
fabric() {
	printf '%s\n' 'fabric 1' "$@" >"$work/fabric"
}

# library NAME [FILE]
# For this case, that library is this file; without one, it cannot be loaded.
library() {
	mkdir -p "$work/$BASHPID"
	libraries=$work/$BASHPID
	ln -sf "${2:-/dev/null}" "$libraries/$1"
}

# on_fabric COMMAND...
on_fabric() {
	# shellcheck disable=SC2016
	timeout 120 "$railweave" sim "$work/fabric" -- sh -c \
		'LD_LIBRARY_PATH=$0$LD_LIBRARY_PATH exec "$@"' "${libraries:+$libraries:}" "$@"
}

# report STATUS SUBCOMMAND [ARGUMENT...]
# Runs it on the fabric, which must end with that exit status, and keeps its JSON for `expect`.
report() {
	local status=0
	on_fabric "$railweave" "${@:2}" --json >"$work/report" || status=$?
	cat "$work/report"
	[[ $status == "$1" ]] || fail "railweave ${*:2} ended with $status, not $1"
	expect '.version == 1'
}

# expect JQ-FILTER
expect() {
	jq -e "$1" "$work/report" >/dev/null || fail "not so: $1"
}

# finding SEVERITY ID [REGEX]
# The expression is matched against the text and the fix together.
finding() {
	expect "any(.findings[]; .severity == \"$1\" and .id == \"$2\" and
		(.text + \" \" + .fix | test(\"${3:-}\")))"
	expect 'all(.findings[]; .text != "" and .fix != "")'
}

# Some limits are the real machine's, and an ordinary user cannot raise them.
nothing_raised() {
	expect '[.findings[] | select(.severity != "note" and .check != "limits")] == []'
}

# Runs the cases named, or all. RW_LOGS is a folder to keep their logs in.
run_all() {
	local names=("$@")
	[[ $# -gt 0 ]] || mapfile -t names < <(all_cases)
	run_cases "${RW_LOGS:-$work/logs}" "${names[@]}"
	[[ $failed_cases == 0 ]]
}
