# shellcheck shell=bash
# Starts nccl-ranks over the plugin, on the CUDA stand-in, for the cases of tests/support/cases.bash.
#
# RW_NCCL_LIB picks the libnccl. RW_TEST_NET=IB runs NCCL's own transport in place of the plugin,
# which tells a fault of the bed from a fault of the plugin.

nccl_tests=$RW_SRCDIR/tests/nccl
network=${RW_TEST_NET:-Railweave}
bed=() # the words that start a command on the bed
standin=("$nccl_tests/with-standin")

require_standin() {
	[[ ${RW_SANITIZER:-} != *thread* ]] || {
		echo "${0##*/}: skipped: TSan cannot see the synchronisation inside a shipped libnccl"
		exit "$SKIPPED"
	}
	[[ -e $RW_BUILDDIR/tests/nccl/.libs/libcuda-standin.so ]] ||
		bed_unavailable "configure found no CUDA toolkit and NCCL for x86-64 (set CUDA_HOME, NCCL_HOME)"
	command -v gdb >/dev/null || bed_unavailable "install gdb, which reads NCCL's debug information"
	nccl_version=$("$nccl_tests/with-standin" "$RW_BUILDDIR/tests/nccl/nccl-ranks" --nccl-version) ||
		bed_unavailable "the CUDA stand-in cannot load this NCCL"
}

# needs_nccl VERSION WHAT, with 22300 for 2.23.0.
needs_nccl() {
	((nccl_version >= $1)) || skip "$2 came with NCCL $(($1 / 10000)).$(($1 / 100 % 100))"
}

# Whether NCCL's GIN and RMA take a device's index from the plugin's device of that name.
names_clash() {
	((nccl_version >= 22907 && nccl_version < 23200))
}

# start_ranks NCCL-RANKS-ARGUMENT... replaces the shell.
start_ranks() {
	export NCCL_NET=$network NCCL_NET_PLUGIN=${NCCL_NET_PLUGIN:-railweave}
	export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,ENV
	export LD_LIBRARY_PATH=$RW_BUILDDIR/src/abi/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	export ASAN_OPTIONS=detect_leaks=0:${ASAN_OPTIONS:-} # NCCL has leaks of its own
	# Without a GIN type, NCCL 2.28 crashes in its own transport on NICs other than mlx5.
	[[ $network == Railweave ]] || export NCCL_NET_PLUGIN=none NCCL_GIN_TYPE=2
	exec timeout -k 5 "${RW_JOB_TIMEOUT:-180}" "${bed[@]}" "${standin[@]}" \
		"$RW_BUILDDIR/tests/nccl/nccl-ranks" "$@"
}

expect_success() {
	expect_line '^every element was right'
	expect_line "via NET/$network/"
}

# job NCCL-RANKS-ARGUMENT... runs it to its end.
job() {
	(start_ranks "$@") || fail "the job ended with status $?"
	expect_success
}

# A healthy job gives an operator nothing to wonder about. Reports of a stalled or slow port are
# allowed, because on a busy machine they are true of a fabric made of processes.
# shellcheck disable=SC2154 # the runner of cases sets log
quiet_job() {
	job "$@"
	! grep -a 'NCCL WARN.*Railweave' "$log" | grep -qvE 'nothing was acknowledged|works again|is slow' ||
		fail "the plugin warned"
}
