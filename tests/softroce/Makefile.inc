# The plugin on real kernel verbs, in the guest that scripts/softroce-vm boots.
EXTRA_DIST += tests/softroce/bandwidth tests/softroce/faults tests/softroce/links.bash \
	tests/softroce/run tests/softroce/with-peer-memory
CLEANFILES += tests/softroce/logs/*.log tests/softroce/logs/*/* tests/softroce/bandwidth-results/*

.PHONY: check-softroce softroce-fault-table softroce-bandwidth
check-softroce: all-am tests/contract/contract_test nccl-standin nccl-observers
	@$(call run_bed,tests/softroce/run)

softroce-fault-table: all-am
	@$(call run_bed,tests/softroce/run --fault-table)

softroce-bandwidth: all-am
	@$(call run_bed,tests/softroce/bandwidth)
