# Runs the binarized Fashion-MNIST network on an emulated Cortex-M4, with no operating system and no
# C library:
#
#     make -C examples/cortex-m4 run
NNC ?= ../../build/nnc
OUT ?= ../../build/cortex-m4
IMAGES = /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
CLANG = clang-19 --target=thumbv7em-none-eabihf -mcpu=cortex-m4

run: $(OUT)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -semihosting -kernel $<

$(OUT)/fashion.o: ../fashion/model.json
	mkdir -p $(@D)
	$(NNC) $< --name=fashion --target=cortex-m4 -Os -o $@

# The first three test images follow a header of 16 bytes.
$(OUT)/images.bin:
	mkdir -p $(@D)
	zcat $(IMAGES) | head -c $$((16 + 3 * 28 * 28)) | tail -c +17 >$@

$(OUT)/firmware.elf: main.c start.S board.ld $(OUT)/fashion.o $(OUT)/images.bin
	$(CLANG) -Os -ffreestanding -nostdlib -fuse-ld=lld -I$(OUT) -T board.ld \
		main.c start.S $(OUT)/fashion.o -o $@

.PHONY: run
