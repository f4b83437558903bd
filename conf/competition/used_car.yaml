# The files are found by their names. Test B is predicted if it is there, and otherwise test A.
last_round: true
id: SaleID
target: price
metric: mae
# The official sample has test A's ids whichever test is predicted.
sample: false
cv: {folds: 5}
stand_in: {_target_: foldstack.competitions.used_car.stand_in.write, scale: 0.02}

blocks:
  car:
    _target_: foldstack.competitions.used_car.car.features
  # The first bucket holds the unknown powers, and the last those over the task's limit.
  power_buckets:
    _target_: foldstack.blocks.recoding.bins
    edges: {power: [1, 55, 70, 85, 100, 120, 140, 170, 200, 250, 350, 601]}
  pairs:
    _target_: foldstack.competitions.used_car.car.pairs
    sums: [v_0, v_2, v_3, v_10, v_11, v_12, v_14]
    products: [v_0, v_3, v_8, v_12]

fold_steps:
  counts:
    _target_: foldstack.fold_steps.encoding.Count
    columns: [name, regionCode]
  prices:
    _target_: foldstack.fold_steps.label_statistics.LabelStatistics
    groups: [brand, model]
  # The log price is close to a quadratic in these.
  estimate:
    _target_: foldstack.fold_steps.ridge_estimate.RidgeEstimate
    columns:
      [v_0, v_1, v_2, v_3, v_4, v_5, v_6, v_7, v_8, v_9, v_10, v_11, v_12, v_13, v_14,
       days_in_use, power, kilometer, notRepairedDamage]
    products: true
    log: true

# Columns are given this spelling, whatever their case in the file.
types:
  {SaleID: id, price: integer, name: integer, regDate: integer, creatDate: integer, model: integer,
   power: integer, regionCode: integer, gearbox: integer, notRepairedDamage: integer, brand: text,
   bodyType: text, fuelType: text, kilometer: number, v_0: number, v_1: number, v_2: number,
   v_3: number, v_4: number, v_5: number, v_6: number, v_7: number, v_8: number, v_9: number,
   v_10: number, v_11: number, v_12: number, v_13: number, v_14: number}
