# The Spin models of recovery, the offer ring and staged delivery.
EXTRA_DIST += tests/model/check tests/model/recovery.pml tests/model/staging.pml

.PHONY: check-model
check-model:
	$(top_srcdir)/tests/model/check
