# A valid value for each parameter that a booster's library names, for test_parameters.py.
#
# Each group is tried on its `task` (binary by default), one parameter at a time, `beside` those
# that the library says it depends on. A parameter under `changes` must change the fit. One under
# `keeps` must not: it is about speed, logs or a GPU, or has its only effect on other data.

lightgbm:
  refused: {
    num_threads: 2, num_class: 2, categorical_feature: "3", device_type: gpu, task: refit,
    config: train.conf, data: train.csv, valid: valid.csv, header: true, two_round: true,
    label_column: "1", weight_column: "1", group_column: "1", ignore_column: "1",
    precise_float_parser: true, parser_config_file: parser.json, is_provide_training_metric: true,
    refit_decay_rate: 0.5, start_iteration_predict: 2, num_iteration_predict: 2,
    predict_raw_score: true, predict_leaf_index: true, predict_contrib: true,
    predict_disable_shape_check: true, pred_early_stop: true, pred_early_stop_freq: 2,
    pred_early_stop_margin: 1, tree_learner: data, num_machines: 2, machines: "",
    machine_list_filename: machines.txt, local_listen_port: 12401, time_out: 5, pre_partition: true,
    top_k: 5, gpu_platform_id: 0, deterministic: false, metric_freq: 5, first_metric_only: false,
    input_model: model.txt, forcedsplits_filename: splits.json, forcedbins_filename: bins.json,
    output_model: model.txt, output_result: result.txt, snapshot_freq: 2, save_binary: true,
    convert_model: model.cpp, convert_model_language: cpp, saved_feature_importance_type: 1,
  }
  groups:
    - changes: {
        num_iterations: 9, learning_rate: 0.25, num_leaves: 4, max_depth: 2, min_data_in_leaf: 20,
        min_sum_hessian_in_leaf: 4, bagging_fraction: 0.6,
        pos_bagging_fraction: 0.5, neg_bagging_fraction: 0.5, feature_fraction: 0.6,
        feature_fraction_bynode: 0.6, feature_fraction_seed: 9, extra_trees: true, seed: 9,
        early_stopping_round: 1, max_delta_step: 0.8, lambda_l1: 1, lambda_l2: 1,
        min_gain_to_split: 2, path_smooth: 20, linear_tree: true, use_quantized_grad: true,
        monotone_constraints: {x: 1, z: -1}, feature_contri: [1, 1, 0, 1, 1],
        interaction_constraints: [[x], [z, city]], cegb_penalty_split: 0.01,
        cegb_penalty_feature_lazy: {noise: 1}, cegb_penalty_feature_coupled: {noise: 100},
        max_bin: 15, max_bin_by_feature: {x: 15}, min_data_in_bin: 20, bin_construct_sample_cnt: 200,
        use_missing: false, zero_as_missing: true, boost_from_average: false, sigmoid: 0.7,
        is_unbalance: true, scale_pos_weight: 2, max_cat_to_onehot: 8, cat_smooth: 1000,
        data_sample_strategy: goss, boosting: dart, metric: auc,
      }
      keeps: {
        task: train, force_row_wise: true, force_col_wise: false, histogram_pool_size: 64,
        verbosity: 0, is_enable_sparse: true, enable_bundle: true, feature_pre_filter: true,
        num_gpu: 1, gpu_device_id: 0, gpu_device_id_list: "0", gpu_use_dp: true,
      }
    - beside: {early_stopping_round: 2}
      changes: {early_stopping_min_delta: 0.05}
    - beside: {boosting: dart}
      changes: {
        drop_rate: 0.3, max_drop: 1, skip_drop: 0.1, xgboost_dart_mode: true, uniform_drop: true,
        drop_seed: 9,
      }
    - beside: {data_sample_strategy: goss}
      changes: {top_rate: 0.4, other_rate: 0.3}
    - beside: {max_cat_to_onehot: 1, min_data_per_group: 5}
      changes: {min_data_per_group: 80, max_cat_threshold: 1, cat_l2: 100}
    - beside: {monotone_constraints: [1, -1, 0, 0, 0]}
      changes: {monotone_constraints_method: advanced, monotone_penalty: 1.5}
    - beside: {cegb_penalty_split: 0.01}
      changes: {cegb_tradeoff: 0.2}
    - beside: {use_quantized_grad: true}
      changes: {num_grad_quant_bins: 16, quant_train_renew_leaf: true, stochastic_rounding: false}
    - {beside: {bagging_fraction: 0.6}, changes: {bagging_freq: 3, bagging_seed: 9}}
    - {task: ranking, beside: {bagging_fraction: 0.6}, changes: {bagging_by_query: true}}
    - {beside: {extra_trees: true}, changes: {extra_seed: 9}}
    - {beside: {linear_tree: true}, changes: {linear_lambda: 10}}
    - {beside: {bin_construct_sample_cnt: 200}, changes: {data_random_seed: 9}}
    - {task: multiclass, beside: {metric: multi_error}, changes: {multi_error_top_k: 2}}
    - task: multiclass
      beside: {metric: auc_mu}
      changes: {auc_mu_weights: [0, 1, 3, 1, 0, 1, 3, 1, 0]}
    - {task: amount, changes: {reg_sqrt: true, objective: huber}}
    - {task: amount, beside: {objective: huber}, changes: {alpha: 2}}
    - {task: amount, beside: {objective: fair}, changes: {fair_c: 3}}
    - {task: amount, beside: {objective: poisson}, changes: {poisson_max_delta_step: 0.3}}
    - {task: amount, beside: {objective: tweedie}, changes: {tweedie_variance_power: 1.2}}
    - task: ranking
      changes: {
        lambdarank_truncation_level: 3, lambdarank_norm: false, label_gain: [0, 1, 9], eval_at: [3],
      }
      keeps: {lambdarank_position_bias_regularization: 1}
    - {task: ranking, beside: {objective: rank_xendcg}, changes: {objective_seed: 9}}
  # Other values that must work, by task.
  variants:
    binary:
      - {boosting: goss}
      - {objective: cross_entropy}
      - {metric: None}
      - {metric: custom}
      - {metric: [average_precision, binary_logloss]}
      - {metric: "binary_logloss,auc"}
      - {metric: binary_error}
      - {early_stopping_rounds: -1}
    multiclass: [{objective: multiclassova}, {objective: softmax}, {boosting: dart}]
    amount:
      - {boosting: rf, lambda_l2: 0}
      - {objective: mae}
      - {objective: quantile, alpha: 0.5}
      - {objective: mape, lambda_l2: 0}
      - {objective: gamma}
      - {metric: r2}
      - {metric: mape}
    ranking: [{objective: regression}, {objective: binary}, {metric: map}]

xgboost:
  refused: {
    n_jobs: 2, device: cuda, num_class: 2, missing: 0, enable_categorical: false,
    feature_types: [q, q, q, q, q], callbacks: [], importance_type: cover, kwargs: {},
    boost_from_average: 0, process_type: update, refresh_leaf: 0, aft_loss_distribution: logistic,
    aft_loss_distribution_scale: 2, seed_per_iteration: false, disable_default_eval_metric: true,
  }
  groups:
    - changes: {
        n_estimators: 9, learning_rate: 0.25, max_depth: 2, max_leaves: 64, max_bin: 15, gamma: 2,
        min_child_weight: 4, max_delta_step: 0.8, subsample: 0.6, sampling_method: gradient_based,
        colsample_bytree: 0.6, colsample_bylevel: 0.6, colsample_bynode: 0.6, reg_alpha: 1,
        reg_lambda: 1, scale_pos_weight: 2, base_score: 0.3, random_state: 9,
        num_parallel_tree: 3, monotone_constraints: {x: 1, z: -1}, max_cat_to_onehot: 8,
        interaction_constraints: [[x], [z, city]], feature_weights: {noise: 0.01},
        max_cat_threshold: 1, eval_metric: auc, early_stopping_rounds: 1, tree_method: exact,
        booster: gblinear, objective: "reg:logistic", updater: "grow_colmaker,prune",
      }
      keeps: {
        verbosity: 1, validate_parameters: false, max_cached_hist_node: 64, sparse_threshold: 0.5,
        fail_on_invalid_gpu_id: true,
      }
    - {beside: {max_leaves: 5}, changes: {grow_policy: lossguide}}
    - beside: {booster: dart, rate_drop: 0.1}
      changes: {
        rate_drop: 0.2, one_drop: 1, skip_drop: 0.5, sample_type: weighted, normalize_type: forest,
      }
    - beside: {booster: gblinear, updater: coord_descent}
      changes: {feature_selector: thrifty, tolerance: 0.1}
    - beside: {booster: gblinear, updater: coord_descent, feature_selector: greedy}
      changes: {top_k: 2}
    - beside: {tree_method: exact}
      changes: {default_direction: left}
      keeps: {opt_dense_col: 0.99}
    - {task: multiclass, changes: {multi_strategy: multi_output_tree}}
    - {task: amount, beside: {objective: "reg:pseudohubererror"}, changes: {huber_slope: 3}}
    - task: amount
      beside: {objective: "reg:quantileerror", quantile_alpha: 0.5}
      changes: {quantile_alpha: 0.6}
    - {task: amount, beside: {objective: "reg:tweedie"}, changes: {tweedie_variance_power: 1.2}}
    - task: ranking
      changes: {
        lambdarank_pair_method: mean, lambdarank_num_pair_per_sample: 3, ndcg_exp_gain: true,
        lambdarank_normalization: false, lambdarank_score_normalization: false,
        lambdarank_unbiased: true,
      }
    - {task: ranking, beside: {lambdarank_unbiased: true}, changes: {lambdarank_bias_norm: 2}}
  variants:
    binary:
      - {tree_method: approx}
      - {eval_metric: [logloss, aucpr]}
      - {eval_metric: [auc, logloss]}
      - {eval_metric: error}
      - {eval_metric: ams@0.45}
      - {early_stopping_rounds: -1}
      - {monotone_constraints: [1, -1, 0, 0, 0]}
      - {monotone_constraints: "(1,-1,0,0,0)"}
    multiclass: [{booster: gblinear}, {booster: dart, rate_drop: 0.1}, {eval_metric: auc}]
    amount:
      - {objective: "reg:absoluteerror"}
      - {objective: "reg:gamma"}
      - {objective: "count:poisson"}
      - {objective: "reg:squaredlogerror", reg_lambda: 0, min_child_weight: 0}
      - {eval_metric: mape}
    ranking: [{objective: "rank:pairwise"}, {objective: "reg:squarederror"}, {eval_metric: ndcg@3}]

catboost:
  refused: {
    thread_count: 2, task_type: GPU, cat_features: [3], classes_count: 2, class_names: [0, 1],
    target_border: 0.5, per_feature_ctr: ["3:Borders"], ctr_description: [Borders],
    ctr_target_border_count: 2, ctr_history_unit: Group, ctr_leaf_count_limit: 10,
    store_all_simple_ctr: true, counter_calc_method: Full, final_ctr_computation_mode: Skip,
    gpu_cat_features_storage: GpuRam, text_features: [4], tokenizers: [],
    dictionaries: [], feature_calcers: [BoW], text_processing: {}, embedding_features: [4],
    use_best_model: true, best_model_min_trees: 5, eval_fraction: 0.2, callback: [],
    data_partition: DocParallel,
    metric_period: 5, input_borders: borders.tsv, allow_writing_files: true, train_dir: logs,
    output_borders: borders.tsv, save_snapshot: true, snapshot_file: snapshot, snapshot_interval: 1,
  }
  groups:
    - changes: {
        iterations: 9, learning_rate: 0.25, depth: 2, l2_leaf_reg: 1, rsm: 0.6, border_count: 15,
        loss_function: "Focal:focal_alpha=0.5;focal_gamma=1", feature_border_type: Uniform,
        per_float_feature_quantization: ["0:border_count=15"], nan_mode: Max, random_seed: 9,
        leaf_estimation_iterations: 4, leaf_estimation_method: Gradient,
        class_weights: {1: 2, 0: 1}, auto_class_weights: Balanced, scale_pos_weight: 2,
        random_strength: 3, random_score_type: Gumbel, ignored_features: [noise], eval_metric: AUC,
        bagging_temperature: 0.5, boosting_type: Ordered, bootstrap_type: MVS, subsample: 0.6,
        mvs_reg: 1, sampling_frequency: PerTree,
        grow_policy: Depthwise, score_function: L2, monotone_constraints: {x: 1, z: -1},
        feature_weights: {noise: 0.1}, first_feature_use_penalties: {noise: 100},
        per_object_feature_penalties: {noise: 1}, model_shrink_rate: 0.05, langevin: true,
        posterior_sampling: true, boost_from_average: false, one_hot_max_size: 8,
        max_ctr_complexity: 2, simple_ctr: [Borders], combinations_ctr: [Borders], model_size_reg: 1,
      }
      keeps: {
        verbose: 100, silent: true, logging_level: Verbose, custom_metric: F1, name: mine,
        metadata: {note: mine}, allow_const_label: true, used_ram_limit: 1gb, gpu_ram_part: 0.5,
        pinned_memory_size: 1gb, devices: "0", device_config: "0", dev_efb_max_buckets: 512,
        dev_score_calc_obj_block_size: 100000, sparse_features_conflict_fraction: 0.0,
        has_time: true, fixed_binary_splits: [],
      }
    - beside: {learning_rate: 1, n_estimators: 100}
      changes: {early_stopping_rounds: 1, od_pval: 0.5, od_type: IncToDec}
    - beside: {boosting_type: Ordered}
      changes: {fold_len_multiplier: 1.5, approx_on_full_history: true, fold_permutation_block: 16}
    - {beside: {grow_policy: Lossguide}, changes: {min_data_in_leaf: 50, max_leaves: 4}}
    - beside: {leaf_estimation_iterations: 10, leaf_estimation_method: Gradient}
      keeps: {leaf_estimation_backtracking: "No"}
    - {beside: {first_feature_use_penalties: {noise: 100}}, changes: {penalties_coefficient: 0}}
    - {beside: {model_shrink_rate: 0.05}, changes: {model_shrink_mode: Decreasing}}
    - {beside: {langevin: true}, changes: {diffusion_temperature: 100}}
    - {task: ranking, changes: {sampling_unit: Group}}
  variants:
    binary:
      - {custom_metric: [Accuracy, Logloss, AUC]}
      - {eval_metric: F1, custom_loss: Logloss}
      - {loss_function: CrossEntropy}
      - {bootstrap_type: Bayesian}
      - {bootstrap_type: "No"}
      - {early_stopping_rounds: -1}
    multiclass:
      - {loss_function: MultiClassOneVsAll}
      - {class_weights: {c: 2, a: 1, b: 1}}
      - {eval_metric: TotalF1}
      - {subsample: 0.5}
    amount:
      - {custom_metric: R2}
      - {eval_metric: R2}
      - {loss_function: "Huber:delta=2"}
      - {loss_function: Poisson}
      - {loss_function: "Tweedie:variance_power=1.5"}
      - {loss_function: LogCosh}
      - {loss_function: MAPE}
      - {loss_function: "Quantile:alpha=0.6"}
      - {loss_function: "Expectile:alpha=0.6"}
      - {loss_function: "Lq:q=2.5"}
      - {loss_function: "Huber:delta=2", monotone_constraints: {x: 1}}
    ranking:
      - {loss_function: PairLogit}
      - {loss_function: YetiRankPairwise}
      - {loss_function: QueryRMSE}
      - {loss_function: QuerySoftMax}
      - {loss_function: RMSE}
      - {eval_metric: "NDCG:top=3", custom_metric: NDCG}
