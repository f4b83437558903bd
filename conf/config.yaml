# docs/configuration.md explains each key. null means the competition's value, or the default.
defaults:
  - _self_
  - competition: null
  - preset: standard
  - model: null
  - cv: null
  - sweep: null
  - experiment: null

step: all
data_dir: null
output_dir: .
run: null

train: null
test: null
sample: null
id: null
target: null
metric: null
encoding: null
include: null
exclude: null
allow: null

seed: 0
threads: null
memory: null
time_budget: null
device: null
cluster: null
