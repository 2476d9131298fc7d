# Builds module.wasm. It needs clang and lld, and no C library.
# The same sources and compiler give the same file in any folder, so the admins can compare digests.

CLANG ?= clang
WASM_LD ?= wasm-ld
COMPILE := --target=wasm32 -std=c11 -O2 -Wall -Wextra -ffreestanding -mbulk-memory -msign-ext
# Every operation pays for each page of memory. This stack leaves half of one page for constants and variables.
# It comes first, so that overflowing it traps. The names of functions stay, to show where a trap happened.
LINK := --no-entry --stack-first -z stack-size=32768 --strip-debug

module.wasm: module.o
	$(WASM_LD) $(LINK) -o $@ $^

%.o: %.c quorate.h Makefile
	$(CLANG) $(COMPILE) -c -o $@ $<
