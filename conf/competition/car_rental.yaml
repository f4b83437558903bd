# docs/ranking.md describes the files. The searches to rank have "test" in the file name.
train: searches.csv
sample: false
# These are columns of the table that is made from the logs, whatever the files call them.
id: [search_id, car_id]
target: utility
task: ranking
metric: ndcu
also: [ndcg, mrr]
cv: {scheme: time, folds: 3, group: search_id, time: search_time}
stand_in: {_target_: foldstack.competitions.car_rental.stand_in.write, scale: 0.05}

logs:
  utilities: {booking: 1, contact: 0.25, click: 0.01, rejection: -0.4}
  # Further columns are used only if they are named here or in the types.
  cars: {features: [photos, listed]}
  car_types:
    columns: {type: categorical, price: [40, 56, 70, 84, 101, 130, 190], seats: [4, 6]}
  renter_types:
    columns: {age: categorical, verified: categorical, bookings: [1], booked_price: [60, 110]}
  blocks:
    car: {_target_: foldstack.ranking.attributes.car}
    renter: {_target_: foldstack.ranking.attributes.renter}
    query: {_target_: foldstack.ranking.attributes.query}
    crosses: {_target_: foldstack.ranking.attributes.crosses}
    position: {_target_: foldstack.ranking.attributes.position}
    demand: {_target_: foldstack.ranking.attributes.demand}
    history: {_target_: foldstack.ranking.history.features}
    embeddings: {_target_: foldstack.ranking.similarities.features}
