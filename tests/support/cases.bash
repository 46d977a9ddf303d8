# shellcheck shell=bash
# Runs shell functions as test cases, for the beds with real software in them.
#
# A case named some-name is the function case_some_name. It runs in a subshell with `set -e`, and
# all that it prints goes to the file $log, which the expect_* functions search.

readonly SKIPPED=77
failed_cases=0

# A bed that cannot run is skipped, except in CI.
bed_unavailable() {
	echo "SKIP: ${0##*/}: $*"
	[[ ${CI:-} ]] || exit $SKIPPED
	echo "${0##*/}: CI is set, so that is a failure"
	exit 1
}

fail() {
	echo "FAILED: $*"
	exit 1
}

# For a case that does not apply, as to an older NCCL.
skip() {
	echo "$*"
	exit $SKIPPED
}

expect_line() {
	grep -aqE -- "$1" "$log" || fail "no line matches: $1"
}

expect_no_line() {
	! grep -aqE -- "$1" "$log" || fail "a line matches: $1"
}

print_excerpt() {
	grep -a 'NCCL WARN' "$log" | head -n 8
	grep -avE 'NCCL (INFO|WARN)|^$' "$log" | tail -n 20
	echo "The whole log is $log"
}

# run_cases LOG-FOLDER NAME...
# Call it as a plain command: in a condition, bash would turn `set -e` off inside the cases.
run_cases() {
	local folder=$1 name start status
	mkdir -p "$folder"
	for name in "${@:2}"; do
		log=$folder/$name.log start=$SECONDS
		: >"$log"
		(
			set -e
			"case_${name//-/_}"
		) >>"$log" 2>&1
		status=$?
		if [[ $status == 0 ]]; then
			echo "PASS: $name ($((SECONDS - start)) s)"
		elif [[ $status == "$SKIPPED" ]]; then
			echo "N/A:  $name: $(tail -n 1 "$log")"
		else
			echo "FAIL: $name ($((SECONDS - start)) s, status $status)"
			print_excerpt | sed 's/^/    /'
			failed_cases=$((failed_cases + 1))
		fi
	done
}

all_cases() {
	compgen -A function case_ | sed 's/^case_//; s/_/-/g'
}
