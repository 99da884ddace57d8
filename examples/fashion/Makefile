# Builds classify.c for this machine and for ARMv7, and runs it:
#
#     make -C examples/fashion run
#     make -C examples/fashion run-armv7
NNC ?= ../../build/nnc
OUT ?= ../../build/fashion
IMAGES = /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz

LINK_native = $(CC)
LINK_armv7-neon = arm-linux-gnueabihf-gcc -static

run: $(OUT)/native/classify
	zcat $(IMAGES) | $<

run-armv7: $(OUT)/armv7-neon/classify
	zcat $(IMAGES) | qemu-arm -cpu cortex-a9 $<

# The folder's name is the target. nnc writes fashion.h beside the object.
$(OUT)/%/fashion.o: model.json
	mkdir -p $(@D)
	$(NNC) $< --name=fashion --target=$* -o $@ --depfile=$(@D)/fashion.d

$(OUT)/%/classify: classify.c $(OUT)/%/fashion.o
	$(LINK_$*) -O2 -I$(@D) $^ -lm -o $@

-include $(wildcard $(OUT)/*/fashion.d)
.PHONY: run run-armv7
.SECONDARY:
