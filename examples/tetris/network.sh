#!/bin/sh
# Prints the layer table of one of the five networks that the TETRIS paper measures.
set -eu

# Each builder prints a row, and leaves its layer in $last, $channels and $size.
row() { # NAME TYPE OFMAPS SIZE FILTER STRIDE
    echo "$1,$2,$last,$channels,$3,$4,$4,$5,$5,$6"
    last=$1 channels=$3 size=$4
}
from() { # PREDECESSORS CHANNELS
    last=$1 channels=$2
}
conv() { # NAME OFMAPS FILTER, padded to keep the size
    row "$1" conv "$2" "$size" "$3" 1
}
pool() { # NAME WINDOW
    row "$1" pool "$channels" $((size / 2)) "$2" 2
}
classifier() {
    row fc6 fc 4096 1 "$size" 1
    row fc7 fc 4096 1 1 1
    row fc8 fc 1000 1 1 1
}

# Two towers, which meet at the third convolution and at the classifier.
alexnet() {
    for tower in left right; do
        from image 3
        row conv1_$tower conv 48 55 11 4
        pool pool1_$tower 3
        conv conv2_$tower 128 5
        pool pool2_$tower 3
    done
    for tower in left right; do
        from "pool2_left;pool2_right" 256
        size=13
        conv conv3_$tower 192 3
        conv conv4_$tower 192 3
        conv conv5_$tower 128 3
        pool pool5_$tower 3
    done
    from "pool5_left;pool5_right" 256
    classifier
}

# The variant with wider middle layers.
zfnet() {
    row conv1 conv 96 110 7 2
    pool pool1 3
    row conv2 conv 256 26 5 2
    pool pool2 3
    conv conv3 512 3
    conv conv4 1024 3
    conv conv5 512 3
    pool pool5 3
    classifier
}

vgg() { # the convolutions in each stage
    stage=1 width=64
    for depth; do
        for i in $(seq "$depth"); do
            conv "conv${stage}_$i" $width 3
        done
        pool pool$stage 2
        stage=$((stage + 1)) width=$((width < 512 ? 2 * width : width))
    done
    classifier
}

bottleneck() { # NAME WIDTH STRIDE
    shortcut=$last entering=$channels
    row "$1_reduce" conv "$2" $((size / $3)) 1 "$3"
    conv "$1_3x3" "$2" 3
    conv "$1_expand" $((4 * $2)) 1
    if [ "$entering" -ne "$channels" ]; then
        from "$shortcut" "$entering"
        row "$1_project" conv $((4 * $2)) "$size" 1 "$3"
        shortcut=$last
    fi
    from "$shortcut;$1_expand" $((8 * $2))
    row "$1_sum" eltwise $((4 * $2)) "$size" 1 1
}

resnet() { # the blocks in each stage
    row conv1 conv 64 112 7 2
    pool pool1 3
    stage=2 width=64
    for depth; do
        for i in $(seq "$depth"); do
            bottleneck "res${stage}_$i" $width $((stage > 2 && i == 1 ? 2 : 1))
        done
        stage=$((stage + 1)) width=$((2 * width))
    done
    row average pool "$channels" 1 7 7
    row fc fc 1000 1 1 1
}

case ${1-} in
alexnet | zfnet) ;;
vgg16) set -- vgg 2 2 3 3 3 ;;
vgg19) set -- vgg 2 2 4 4 4 ;;
resnet152) set -- resnet 3 8 36 3 ;;
*)
    echo "usage: $0 alexnet|zfnet|vgg16|vgg19|resnet152" >&2
    exit 2
    ;;
esac
echo layer,type,predecessors,ifmaps,ofmaps,out_h,out_w,filter_h,filter_w,stride
from "" 0
row image input 3 224 0 0
"$@"
