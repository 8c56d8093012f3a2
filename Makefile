# Each target sets up R and its packages first: see tools/with-r.

.PHONY: demo test test-containers test-torch cross lint check release-check bench fuzz docs site clean

WITH_R = tools/with-r
INSTALL = R CMD INSTALL --preclean --clean . >.build/install.log 2>&1 || { cat .build/install.log; exit 1; }
# $(call installed,needs,command)
installed = @$(WITH_R) $(1) sh -c 'echo "Building cellshift. The first time takes a few minutes."; $(INSTALL); $(2)'

demo:
	$(call installed,demo,Rscript tools/demo.R $(if $(DATA),"$(DATA)"))

test:
	$(call installed,test,tools/test.sh)

# Seurat 4 and Bioconductor, which Debian's R has and conda-forge's lacks.
test-containers: export CELLSHIFT_R = apt
test-containers:
	$(call installed,containers,FILTER=containers tools/test.sh)

# The build with libtorch, in a library of its own. Both R and libtorch are conda-forge's.
test-torch: export CELLSHIFT_R = conda
test-torch:
	@$(WITH_R) test tools/test-torch.sh

# macOS, Windows and Arm, as far as a Linux machine can check them. Needs conda and apt.
cross:
	@$(WITH_R) demo tools/cross.sh

lint:
	$(call installed,lint,tools/lint.sh)

check:
	@$(WITH_R) check tools/check.sh

# What is too slow for CI. Run it before a release, and after a change to anything that it covers.
release-check: export CELLSHIFT_R = conda
release-check:
	$(call installed,test,CI= CELLSHIFT_DATA=.build/none FILTER=. tools/test.sh)
	$(MAKE) test-torch cross check test-containers
	$(MAKE) test CELLSHIFT_R=apt

# For example: make bench BENCH="distance_speed kang16 onek1k"
# OpenBLAS chooses its own kernels, so that no setting slows the peers.
BENCH = everything
bench:
	$(call installed,bench,unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE; Rscript bench/$(firstword $(BENCH)).R $(wordlist 2,99,$(BENCH)))

# Needs cargo-fuzz and a nightly Rust.
fuzz:
	cargo +nightly fuzz run --fuzz-dir src/rust/fuzz fcs -- -max_total_time=120

# Rewrites NAMESPACE and man/. Needs roxygen2.
docs:
	$(call installed,demo,Rscript -e "roxygen2::roxygenise(load_code = \"installed\")")

site:
	$(call installed,check,Rscript tools/site.R)

clean:
	rm -rf .build demo-output
