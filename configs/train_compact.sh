#!/bin/sh
# The recipe of the shipped compact enhancer, from generated streets alone: sh configs/train_compact.sh FOLDER
# The weights end up in FOLDER/compact.
set -e
work=$1
generate() { hgs generate --layout euvs --frames 36 "$@"; }
curate() { hgs curate --method hybrid-gs-lite --max-num-iterations 700 --every 2 "$@"; }

generate --output "$work/streets" --seed 100 --count 5 --flaws 1.2
generate --output "$work/streets" --seed 110 --count 4 --flaws 1.5 --routes right middle left --curve 0.0005
generate --output "$work/streets" --seed 120 --count 2 --flaws 0.6 --routes middle middle right --curve 0.004
generate --output "$work/streets" --seed 130 --count 2 --flaws 2 --routes middle left right --climb 0
generate --output "$work/streets" --seed 140 --flaws 1 --routes left right crossing
curate --data "$work/streets" --output "$work/pairs"
hgs finetune --recipe compact --pairs "$work/pairs" --output "$work/first"

generate --output "$work/crisp" --seed 150 --count 2 --flaws 0.3 --routes middle middle right
generate --output "$work/crisp" --seed 160 --count 2 --flaws 0.15 --routes left middle left
curate --data "$work/crisp" --output "$work/crisp-pairs" --validation-share 0
hgs finetune --recipe compact-contrast --model "$work/first" --pairs "$work/pairs" "$work/crisp-pairs" --weights 1 1 \
  --output "$work/compact"
