#!/bin/sh
# The recipe of the shipped compact enhancer, from generated streets alone: sh configs/train_compact.sh FOLDER
# The weights end up in FOLDER/compact.
set -e
streets() { hgs generate --output "$work/streets" --layout euvs --frames 36 "$@"; }
work=$1
streets --seed 100 --count 5 --flaws 1.2
streets --seed 110 --count 4 --flaws 1.5 --routes right middle left --curve 0.0005
streets --seed 120 --count 2 --flaws 0.6 --routes middle middle right --curve 0.004
streets --seed 130 --count 2 --flaws 2 --routes middle left right --climb 0
streets --seed 140 --flaws 1 --routes left right crossing
hgs curate --data "$work/streets" --output "$work/pairs" --method hybrid-gs-lite --max-num-iterations 700 --every 2
hgs finetune --recipe compact --pairs "$work/pairs" --output "$work/compact"
