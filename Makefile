# Shortcuts for contributors. CONTRIBUTING.md says what each needs.

TAGS ?=
BENCH ?= .
FUZZ ?= .
FUZZTIME ?= 10s
PACKAGES ?= ./...

.PHONY: test lint bench fuzz ci

test:
	go test -tags '$(TAGS)' $(PACKAGES)

lint:
	.ci/run lint

bench:
	go test -tags '$(TAGS)' -run '^$$' -bench '$(BENCH)' -timeout 0 ./bench

# Go fuzzes one target at a time.
fuzz:
	@set -e; for package in $$(go list -tags '$(TAGS)' $(PACKAGES)); do \
		for target in $$(go test -tags '$(TAGS)' -list '^Fuzz' $$package | grep '^Fuzz' | grep -E '$(FUZZ)'); do \
			echo "== $$package $$target"; \
			go test -tags '$(TAGS)' -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

ci:
	.ci/run
