# trivago's RecSys Challenge 2019. Hotels take the place of cars, and sessions that of renters.
# The log has no bookings.
defaults: [car_rental, _self_]
train: events.parquet
metric: mrr
also: [ndcg]
# A search's label is its click-out, which is known at once, so folds need not wait for it.
cv: {gap: 1}
stand_in: null
# The logs span two days, so these would only say when a search was made.
exclude: [query_hour, query_weekday]
types: {reference: id, impressions: id, prices: id, session_id: id}

logs:
  adapter: {_target_: foldstack.competitions.trivago.adapter.tables, train_share: 0.7}
  actions:
    contact: clickout item
    click:
      - interaction item image
      - interaction item info
      - interaction item rating
      - interaction item deals
      - search for item
    other: [change of sort order, filter selection, search for destination, search for poi]
  utilities: {contact: 1, booking: null, click: null, rejection: null}
  car_types: null
  renter_types: null
