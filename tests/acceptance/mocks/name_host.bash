# shellcheck shell=bash
# As BASH_ENV, it stands in for gethostname(), which bash asks only if it inherits no HOSTNAME.
[[ $(declare -p HOSTNAME) == 'declare -x'* ]] || HOSTNAME=host$RANK
