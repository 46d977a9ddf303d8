# The Spin model of recovery and the offer ring.
EXTRA_DIST += tests/model/check tests/model/recovery.pml

.PHONY: check-model
check-model:
	$(top_srcdir)/tests/model/check
