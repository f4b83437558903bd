# docs/configuration.md explains each key. null leaves a key to the competition, or to its default.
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

hydra:
  help:
    # The command line sets app_name to the program as it is typed, and footer to the manual's page.
    template: |
      foldstack: from a competition's raw files to a stacked submission and an honest OOF score.

        ${.app_name} competition=home_credit                      the whole job
        ${.app_name} competition=custom data_dir=DIR metric=auc   any train/test/sample folder
        ${.app_name} competition=home_credit preset=quick         fewer models
        ${.app_name} competition=home_credit model=catboost       one model
        ${.app_name} -m competition=home_credit model=lightgbm model.params.num_leaves=15,31
        ${.app_name} -m competition=uci_credit model=lightgbm sweep=bayes sweep.trials=50

      step= all, eda, features, train, stack, predict, scorecard, similar, leaderboard, compare,
            demo_data, download, submit or clean

      $APP_CONFIG_GROUPS
      --cfg job prints the composed configuration, and --config-dir DIR adds your own YAML.
      Every key is explained in ${.footer}
