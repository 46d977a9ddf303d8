# shellcheck shell=bash
# What the tests of railweave doctor share: an environment in which NCCL would use Railweave.

# shellcheck source=tests/toolkit/common.bash
source "$RW_SRCDIR/tests/toolkit/common.bash"

export LD_LIBRARY_PATH=$plugin_folder MOCK_NCCL=23007
export NCCL_NET_PLUGIN=railweave NCCL_NET=Railweave

# doctor STATUS [ARGUMENT...]
doctor() {
	report "$1" doctor --nccl "$mocks/mock.so" "${@:2}"
}

sound() {
	doctor 0 --strict "$@"
	raised ''
}

# raised ID...
# These are all the warnings and problems, in order.
raised() {
	expect "[.findings[] | select(.severity != \"note\").id] | join(\" \") == \"$*\""
}

expect_ports() {
	expect "[.checks.ports.used[].name] | join(\" \") == \"$1\""
}
