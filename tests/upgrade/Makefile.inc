# Ranks of this release beside those of the last one, which is built from the clone's history.
EXTRA_DIST += tests/upgrade/mixed-releases

.PHONY: check-upgrade clean-upgrade
check-upgrade: all-am nccl-standin
	@$(call run_bed,tests/upgrade/mixed-releases)

clean-local: clean-upgrade
clean-upgrade:
	rm -rf tests/upgrade/release-* tests/upgrade/logs
